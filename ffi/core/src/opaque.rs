//! A Rust value in the `opaque` part of a struct that C owns.

use core::marker::PhantomData;
use core::mem::{MaybeUninit, needs_drop};

use crate::status::Status;

/// `uint64_t opaque[WORDS + 1]`. The first word tells a filled one from zeros.
#[repr(C)]
pub(crate) struct Opaque<T, const WORDS: usize> {
    state: u64,
    words: MaybeUninit<[u64; WORDS]>,
    holds: PhantomData<T>,
}

impl<T, const WORDS: usize> Opaque<T, WORDS> {
    /// "kpack", and the size, so that structs of two kinds do not pass for each other.
    const FILLED: u64 = {
        assert!(size_of::<T>() <= WORDS * 8 && align_of::<T>() <= align_of::<u64>());
        assert!(!needs_drop::<T>());
        0x6b70_6163_6b00_0000 + size_of::<T>() as u64
    };

    pub fn set(&mut self, value: T) {
        self.state = Self::FILLED;
        // SAFETY: `FILLED` has checked that a `T` fits, and is aligned.
        unsafe { self.words.as_mut_ptr().cast::<T>().write(value) };
    }

    pub fn get(&self) -> Result<&T, Status> {
        // SAFETY: only `set` writes that state, and C leaves the words alone.
        let value = || unsafe { &*self.words.as_ptr().cast() };
        (self.state == Self::FILLED).then(value).ok_or(Status::InvalidArgument)
    }

    pub fn get_mut(&mut self) -> Result<&mut T, Status> {
        self.get()?;
        // SAFETY: as in `get`.
        Ok(unsafe { &mut *self.words.as_mut_ptr().cast() })
    }
}
