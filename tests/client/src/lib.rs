//! A client of `kpack-core` and `kpack-host` 0.1.0. It is never run: that it compiles is the test.
//!
//! | Item | How it is named |
//! |---|---|
//! | Function or method | A function with the released signature calls it |
//! | Struct or enum | A pattern lists its fields or variants, with `..` or `_` only where users need one |
//! | Trait | A type implements it |
//! | Trait implementation | `implements!` |
//!
//! If a change breaks this crate, it breaks users. Mend the change, not this crate.

#![allow(missing_docs, missing_debug_implementations, reason = "the items mirror documented ones")]

use std::panic::{RefUnwindSafe, UnwindSafe};

/// Compiles only if the type implements each of the traits.
macro_rules! implements {
    ($type:ty: $($bound:path),+) => {
        const _: () = {
            const fn check<T: $($bound +)+>() {}
            check::<$type>();
        };
    };
}

/// All the auto traits. A private field can take one away without a change to any signature.
pub trait AutoTraits: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> AutoTraits for T {}

pub mod core_items;
#[cfg(feature = "host")]
pub mod host_items;
