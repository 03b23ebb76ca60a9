//! Having binaries without the shim call it too, so that they may name a kernel that still waits.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::calls::CALLS;
use crate::image::Image;
use crate::{gpus, memory, runtime};

/// Whether the wrapped calls of every binary, loaded now or later, reach the shim. `binary` is an
/// address in the packed binary that asks.
///
/// # Safety
/// No library is unloaded meanwhile, as holds in a constructor.
pub(crate) unsafe fn is_in_place(binary: usize) -> bool {
    const UNTRIED: u8 = 2;
    static STATE: AtomicU8 = AtomicU8::new(UNTRIED);
    // Constructors run one at a time.
    if STATE.load(Ordering::Acquire) == UNTRIED {
        let stack_in_use = std::ptr::from_ref(std::hint::black_box(&binary)).addr();
        // SAFETY: the caller's promise.
        STATE.store(unsafe { install(binary, stack_in_use) }.is_some().into(), Ordering::Release);
    }
    STATE.load(Ordering::Acquire) == 1
}

/// # Safety
/// No library is unloaded meanwhile.
#[inline(never)]
unsafe fn install(binary: usize, stack_in_use: usize) -> Option<()> {
    // All are looked up now, since afterwards HIP would answer with the shim's own.
    for probe in gpus::PROBES {
        probe.address();
    }
    // HIP's addresses are kept inverted, so that the search below does not find these copies.
    let calls = Vec::from_iter(CALLS.iter().filter_map(|call| {
        call.function.outer();
        Some((!call.function.address()?.addr().get(), (call.replacement)().addr()))
    }));
    let lowest = calls.iter().map(|call| !call.0).min()?;
    let highest = calls.iter().map(|call| !call.0).max()?;
    let replacement = |address: usize| {
        if !(lowest..=highest).contains(&address) {
            return None;
        }
        calls.iter().find(|call| call.0 == !address).map(|call| call.1)
    };
    let mut is_complete = true;
    let images = Image::all();
    for image in images.iter().filter(|image| !runtime::is_this_shim(image)) {
        // SAFETY: the caller's promise. Each replacement has the type of HIP's function, and stays.
        unsafe {
            let contents = image.contents();
            if image.contains(lowest) {
                // The dynamic linker binds later imports, and answers `dlsym`, from this table.
                is_complete &= contents.move_exports(replacement);
                continue;
            }
            let (mut names_a_call, mut finds_functions) = (false, false);
            for name in contents.imports() {
                names_a_call |= name.starts_with(b"hip");
                finds_functions |= matches!(name, b"dlsym" | b"dlvsym");
            }
            if names_a_call {
                is_complete &= contents.rebind(|_, address| replacement(address));
            }
            if finds_functions {
                contents.replace_in_variables(replacement);
            }
        }
    }
    // If HIP came first, the program may have taken a function's address and put it anywhere. What
    // only looks like that address cannot be changed, so modules must then not wait.
    let first = images.iter().find(|image| image.contains(lowest) || image.contains(binary))?;
    if first.contains(lowest) {
        let is_harmless = |place| {
            first.contains(place)
                || images.iter().any(|image| image.contains(place) && runtime::is_a_shim(image))
        };
        let is_a_copy = |place, word| replacement(word).is_some() && !is_harmless(place);
        is_complete &= !memory::holds(stack_in_use, is_a_copy).ok()?;
    }
    is_complete.then_some(())
}
