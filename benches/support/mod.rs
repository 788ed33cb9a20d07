//! What the benchmarks share.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod farm;

use std::time::{Duration, Instant};

use shm::Namespace;

/// A cluster whose tables are deleted when this is dropped. Drop its writers first.
pub struct Scratch(pub Namespace);

impl Scratch {
    pub fn new() -> Self {
        Scratch(Namespace::new(&format!("bench-{}", shm::FileId::random()), None).unwrap())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        table::remove(&self.0).unwrap();
    }
}

/// The median time of one call of each contender. They take turns, so that a noisy moment hits them all.
pub fn race<const N: usize>(mut contenders: [&mut dyn FnMut(); N]) -> [Duration; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..9 {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            contender();
            let (start, mut calls) = (Instant::now(), 0);
            while start.elapsed() < Duration::from_millis(40) {
                contender();
                calls += 1;
            }
            times.push(start.elapsed() / calls);
        }
    }
    times.map(|mut times| *times.select_nth_unstable(4).1)
}
