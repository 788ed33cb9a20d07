use std::sync::atomic::{AtomicU64, Ordering, fence};

/// A shared word that this process may only read.
#[repr(transparent)]
pub struct Word(AtomicU64);

impl Word {
    /// A relaxed load, the only atomic operation that is defined on read-only memory.
    #[inline(always)]
    pub fn load(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// A load that also sees whatever was written before the [`WritableWord::release`] that it reads.
    #[inline(always)]
    pub fn acquire(&self) -> u64 {
        let value = self.load();
        fence(Ordering::Acquire);
        value
    }
}

/// A shared word that this process may write.
#[repr(transparent)]
pub struct WritableWord(Word);

impl WritableWord {
    /// A relaxed store.
    #[inline(always)]
    pub fn store(&self, value: u64) {
        self.0.0.store(value, Ordering::Relaxed);
    }

    /// A store that publishes the ones before it to a [`Word::acquire`].
    #[inline(always)]
    pub fn release(&self, value: u64) {
        self.0.0.store(value, Ordering::Release);
    }
}

impl std::ops::Deref for WritableWord {
    type Target = Word;

    #[inline(always)]
    fn deref(&self) -> &Word {
        &self.0
    }
}
