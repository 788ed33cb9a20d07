//! The threads of a scheduling cycle.
//!
//! Work is split by what it writes, never by who runs it, so a result cannot depend on the number of threads.
//! Calls nest, and an idle thread steals from a busy one's queue. With one thread there is no pool at all, and
//! every call is a plain loop.

use rayon::prelude::*;

/// Evaluating a deeply nested requirement keeps a few tables on the stack at each level.
const STACK_BYTES: usize = 16 << 20;

/// A pool of threads, or just the caller's.
#[derive(Debug)]
pub struct Workers(Option<rayon::ThreadPool>);

impl Workers {
    /// The caller's thread alone.
    pub const ALONE: Workers = Workers(None);

    /// A pool of `threads` threads.
    pub fn new(threads: usize) -> std::io::Result<Self> {
        let pool = || rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
        (threads > 1).then(pool).transpose().map(Workers).map_err(std::io::Error::other)
    }

    /// How many threads there are.
    pub fn threads(&self) -> usize {
        self.0.as_ref().map_or(1, rayon::ThreadPool::current_num_threads)
    }

    /// Runs `work` on one of the threads, so that the calls it makes need no hand-over from outside.
    pub fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.0 {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Runs both, at once if a thread is free.
    pub fn join(&self, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
        match &self.0 {
            Some(pool) => pool.join(first, second),
            None => (first(), second()),
        };
    }

    /// Calls `work` with each item and its index.
    pub fn for_each<T: Send>(&self, items: &mut [T], work: impl Fn(usize, &mut T) + Sync) {
        self.for_each_chunk(items, 1, |index, chunk| work(index, &mut chunk[0]));
    }

    /// Calls `work` with each run of `size` items and the run's index.
    pub fn for_each_chunk<T: Send>(&self, items: &mut [T], size: usize, work: impl Fn(usize, &mut [T]) + Sync) {
        let work = |(index, chunk): (usize, &mut [T])| work(index, chunk);
        match &self.0 {
            Some(pool) => pool.install(|| items.par_chunks_mut(size).enumerate().with_max_len(1).for_each(work)),
            None => items.chunks_mut(size).enumerate().for_each(work),
        }
    }

    /// The result of `work` for each item, in the items' order.
    pub fn map<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        match &self.0 {
            Some(pool) => pool.install(|| items.par_iter().map(&work).collect()),
            None => items.iter().map(work).collect(),
        }
    }
}
