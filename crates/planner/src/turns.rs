//! A priority queue that costs next to nothing while items come in order, as jobs mostly do.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

pub struct Turns<T> {
    in_order: VecDeque<T>,
    others: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Turns<T> {
    pub fn new(mut items: Vec<T>) -> Self {
        items.sort_unstable();
        Turns { in_order: items.into(), others: BinaryHeap::new() }
    }

    pub fn push(&mut self, item: T) {
        if self.in_order.back().is_none_or(|last| *last <= item) {
            self.in_order.push_back(item);
        } else {
            self.others.push(Reverse(item));
        }
    }

    /// The least.
    pub fn pop(&mut self) -> Option<T> {
        match (self.in_order.front(), self.others.peek()) {
            (Some(first), other) if other.is_none_or(|other| *first <= other.0) => self.in_order.pop_front(),
            _ => self.others.pop().map(|other| other.0),
        }
    }
}
