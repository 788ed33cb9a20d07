//! The row protocol: one writer and any number of readers, none of whom ever waits for another.
//!
//! A row is a version, an owner and two buffers. The version's lowest bit says which buffer is current. The writer
//! fills the other and then steps the version, so dying at any point leaves the current buffer whole. A reader that
//! finds the version unchanged after copying knows that nobody has started on its buffer.

use std::sync::atomic::{self, Ordering};

const VERSION: usize = 0;
pub const OWNER: usize = 1;
const BUFFERS: usize = 2;
const LINE_WORDS: usize = 8;

/// A word that can be read. It is a trait so that loom can stand in for the hardware.
pub trait Load {
    fn get(&self) -> u64;

    #[inline(always)]
    fn fence(order: Ordering) {
        atomic::fence(order);
    }
}

pub trait Store: Load {
    fn set(&self, value: u64);
}

impl Load for shm::Word {
    #[inline(always)]
    fn get(&self) -> u64 {
        self.load()
    }
}

impl Load for shm::WritableWord {
    #[inline(always)]
    fn get(&self) -> u64 {
        self.load()
    }
}

impl Store for shm::WritableWord {
    #[inline(always)]
    fn set(&self, value: u64) {
        self.store(value);
    }
}

/// Where a run of equal rows lies in a segment.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    start: usize,
    width: usize,
    stride: usize,
}

impl Rows {
    /// Rows of `width` words. Each has its cache lines to itself, so that writers do not slow each other.
    pub fn new(start: usize, width: usize) -> Self {
        Rows { start, width, stride: (BUFFERS + 2 * width).next_multiple_of(LINE_WORDS) }
    }

    pub fn width(self) -> usize {
        self.width
    }

    pub fn end(self, count: usize) -> usize {
        self.start + count * self.stride
    }

    #[inline(always)]
    pub fn row<W>(self, words: &[W], slot: usize) -> &[W] {
        &words[self.start + slot * self.stride..][..BUFFERS + 2 * self.width]
    }
}

#[inline(always)]
fn buffer<W>(row: &[W], version: u64) -> &[W] {
    let width = (row.len() - BUFFERS) / 2;
    &row[BUFFERS + (version & 1) as usize * width..][..width]
}

/// Replaces the row's contents. `fill` must set every word, or fail, which leaves the row as it was.
#[inline(always)]
pub fn write<W: Store, E>(row: &[W], fill: impl FnOnce(&[W]) -> Result<(), E>) -> Result<(), E> {
    let next = row[VERSION].get().wrapping_add(1);
    // Pairs with the second fence in `read`: who sees any of the stores below also sees the version that retired
    // this buffer.
    W::fence(Ordering::Release);
    fill(buffer(row, next))?;
    // Pairs with the first fence in `read`.
    W::fence(Ordering::Release);
    row[VERSION].set(next);
    Ok(())
}

/// Calls `copy` until it has seen one whole write, and returns what it made of that one.
#[inline(always)]
pub fn read<W: Load, R>(row: &[W], mut copy: impl FnMut(&[W]) -> R) -> R {
    loop {
        let version = row[VERSION].get();
        W::fence(Ordering::Acquire);
        let copied = copy(buffer(row, version));
        W::fence(Ordering::Acquire);
        if row[VERSION].get() == version {
            return copied;
        }
    }
}

#[cfg(test)]
mod tests {
    use loom::sync::{Arc, atomic::AtomicU64};

    use super::*;

    impl Load for AtomicU64 {
        fn get(&self) -> u64 {
            self.load(Ordering::Relaxed)
        }

        fn fence(order: Ordering) {
            loom::sync::atomic::fence(order);
        }
    }

    impl Store for AtomicU64 {
        fn set(&self, value: u64) {
            self.store(value, Ordering::Relaxed);
        }
    }

    fn write_whole(row: &[AtomicU64], value: u64) {
        let fill = |buffer: &[AtomicU64]| {
            buffer.iter().for_each(|word| word.set(value));
            Ok::<(), ()>(())
        };
        write(row, fill).unwrap();
    }

    fn die_mid_update(row: &[AtomicU64], value: u64) {
        let fill = |buffer: &[AtomicU64]| {
            buffer[0].set(value);
            Err(())
        };
        write(row, fill).unwrap_err();
    }

    /// Checks every interleaving of `writer` with a reader, who may see only one of the `whole` values.
    fn explore(writer: fn(&[AtomicU64]), whole: &'static [u64]) {
        loom::model(move || {
            let row = Arc::new([0; BUFFERS + 4].map(AtomicU64::new));
            let writing = loom::thread::spawn({
                let row = row.clone();
                move || writer(&row[..])
            });
            let [first, second] = read(&row[..], |buffer| [buffer[0].get(), buffer[1].get()]);
            assert!(first == second && whole.contains(&first), "read {first} and {second}");
            writing.join().unwrap();
        });
    }

    #[test]
    fn reader_never_mixes_two_updates() {
        explore(|row| [1, 2].into_iter().for_each(|value| write_whole(row, value)), &[0, 1, 2]);
    }

    #[test]
    fn reader_sees_the_old_row_when_the_writer_dies_mid_update() {
        let writer = |row: &[AtomicU64]| {
            write_whole(row, 1);
            die_mid_update(row, 2);
        };
        explore(writer, &[0, 1]);
    }

    #[test]
    fn the_next_owner_overwrites_what_a_dead_writer_left() {
        let writers = |row: &[AtomicU64]| {
            die_mid_update(row, 1);
            write_whole(row, 2);
        };
        explore(writers, &[0, 2]);
    }
}
