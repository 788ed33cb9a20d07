//! Shapes on a network, and their measures.
//!
//! The free hosts are a [`Grid`] with one word for each row. Every origin of a box is then found at once, by ANDing the
//! grid with shifted copies of itself: a side of n takes log n passes, whatever the number of hosts that are free.

mod boxes;
mod grid;
mod links;
mod machine;
mod network;
mod runs;

pub use grid::Grid;
pub use machine::{Capacity, Geometry, Machine, Measures, Wish};
pub use network::{Cell, Topology};
