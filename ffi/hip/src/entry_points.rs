//! HIP's own `dlsym`. A binary that asks it for one of the shim's calls gets the shim's.

use std::ffi::{c_int, c_void};

use crate::calls::{CALLS, unsupported};
use crate::module::Pointer;
use crate::runtime::{Function, Status, export, function};

/// Goes by the address, since HIP may answer with a function of another name.
fn replacement_for(found: *mut c_void) -> *mut c_void {
    let call = CALLS
        .iter()
        .find(|call| call.function.address().is_some_and(|real| real.as_ptr() == found));
    call.map_or(found, |call| (call.replacement)())
}

macro_rules! entry_point {
    ($rest:literal($($argument:ident: $kind:ty),*)) => {
        const _: () = {
            unsafe fn call(name: Pointer, found: *mut *mut c_void, $($argument: $kind),*) -> Status {
                static FUNCTION: Function = function!("", $rest);
                type Real = unsafe extern "C" fn(Pointer, *mut *mut c_void, $($kind),*) -> Status;
                // SAFETY: this is the type in HIP's header, and HIP has set `found` if it succeeds.
                unsafe {
                    let Some(real) = FUNCTION.get::<Real>() else { return unsupported(&FUNCTION) };
                    let status = real(name, found, $($argument),*);
                    if status == 0 {
                        *found = replacement_for(*found);
                    }
                    status
                }
            }
            export!("", $rest, call(name: Pointer, found: *mut *mut c_void, $($argument: $kind),*) -> Status);
        };
    };
}

entry_point!("GetProcAddress"(version: c_int, flags: u64, result: Pointer));
entry_point!("GetProcAddress_spt"(version: c_int, flags: u64, result: Pointer));
entry_point!("GetDriverEntryPoint"(flags: u64, result: Pointer));
entry_point!("GetDriverEntryPoint_spt"(flags: u64, result: Pointer));
