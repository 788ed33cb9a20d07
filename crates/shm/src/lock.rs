use std::mem::MaybeUninit;

use raw_sync::locks::{LockInit, Mutex};

use crate::{Error, Word, WritableWord};

/// The words that a lock takes up: its holder's pid, then the mutex.
pub const LOCK_WORDS: usize = 8;
const _: () = assert!(size_of::<libc::pthread_mutex_t>() <= (LOCK_WORDS - 1) * size_of::<Word>());

/// A lock between processes that passes on when its holder dies.
pub struct Lock<'a>(&'a [WritableWord]);

impl<'a> Lock<'a> {
    /// The lock at the start of `words`, which nothing else may write.
    pub fn at(words: &'a [WritableWord]) -> Self {
        Lock(&words[..LOCK_WORDS])
    }

    /// The pid that took the lock at the start of `words` and has not released it.
    pub fn holder(words: &[Word]) -> Option<u32> {
        Some(words[0].load() as u32).filter(|&pid| pid != 0)
    }

    /// Sets the lock up, before its segment is published. `raw_sync`'s own set-up is not robust against a death.
    pub fn initialise(&self) -> Result<(), Error> {
        let mut attributes = MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the first call initialises the attributes that the others use, and `mutex` points at enough
        // aligned, writable memory, which no other process can have mapped yet.
        let codes = unsafe {
            [
                libc::pthread_mutexattr_init(attributes),
                libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED),
                libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST),
                libc::pthread_mutex_init(self.mutex(), attributes),
                libc::pthread_mutexattr_destroy(attributes),
            ]
        };
        match codes.into_iter().find(|&code| code != 0) {
            Some(code) => Err(Error::Lock(std::io::Error::from_raw_os_error(code).to_string())),
            None => Ok(()),
        }
    }

    /// Runs `work` with the lock held. The last holder may have died at any point of its own work.
    pub fn hold<R>(&self, work: impl FnOnce() -> R) -> Result<R, Error> {
        let damaged = |cause: Box<dyn std::error::Error>| Error::Lock(cause.to_string());
        // SAFETY: the words hold a mutex that `initialise` set up, and they outlive this call. No data pointer is used.
        let (mutex, _) = unsafe { Mutex::from_existing(self.mutex().cast(), std::ptr::null_mut()) }.map_err(damaged)?;
        let _guard = loop {
            match mutex.lock() {
                Ok(guard) => break guard,
                // SAFETY: the same mutex. The call succeeds only after a holder's death, and then we hold the lock.
                Err(_) if unsafe { libc::pthread_mutex_consistent(self.mutex()) } == 0 => {
                    mutex.release().map_err(damaged)?;
                }
                Err(cause) => return Err(damaged(cause)),
            }
        };
        self.0[0].store(std::process::id().into());
        let result = work();
        self.0[0].store(0);
        Ok(result)
    }

    fn mutex(&self) -> *mut libc::pthread_mutex_t {
        self.0[1..].as_ptr().cast_mut().cast()
    }
}
