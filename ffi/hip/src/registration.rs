//! The calls that clang's constructors and destructors make. A fat binary's go straight on.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::Arc;

use kpack_core::wrapper::{self, Wrapper};

use crate::binary::Binary;
use crate::image::Image;
use crate::module::{
    Arguments, Module, Pointer, REGISTER_BUNDLE, RegisterBundle, Registration, UNREGISTER_BUNDLE,
    UnregisterBundle,
};
use crate::report::{self, guard};
use crate::runtime::{self, Function, export, function};
use crate::{redirect, registry, twins};

export!("__", "RegisterFatBinary", register_bundle(wrapper: *const c_void) -> Pointer);
export!("__", "UnregisterFatBinary", unregister_bundle(handle: Pointer) -> ());

/// # Safety
/// `wrapper` is a wrapper in a loaded binary.
unsafe fn register_bundle(wrapper: *const c_void) -> Pointer {
    // SAFETY: the caller's promise.
    guard(|| unsafe { take_bundle(wrapper) }).flatten().unwrap_or(0)
}

/// # Safety
/// `wrapper` is a wrapper in a binary whose constructor is running, or one that a shim has made.
/// A binary unregisters before it goes.
unsafe fn take_bundle(wrapper: *const c_void) -> Option<Pointer> {
    let known = registry::binary_holding(wrapper.addr());
    let image = known.is_none().then(|| Image::containing(wrapper.addr())).flatten();
    // SAFETY: the caller's promise.
    let hip = image.as_ref().and_then(|image| unsafe { runtime::hip_of(image) });
    let Some(next) = runtime::next_library(|| hip) else {
        report::print("no HIP runtime is loaded, so GPU code cannot be registered");
        return None;
    };
    // SAFETY: this is the function's type.
    let mut register = unsafe { REGISTER_BUNDLE.get::<RegisterBundle>() }?;
    let other_hip = hip.filter(|&hip| hip != next && !runtime::is_follower());
    if let Some((image, hip)) = image.as_ref().zip(other_hip) {
        // SAFETY: the caller's promise.
        let twin = unsafe { twins::hand_over(image, hip) }
            .and_then(|exports| exports.find(REGISTER_BUNDLE.name));
        let Some(twin) = twin else {
            report::print(format_args!(
                "cannot load a second shim, for the HIP of {:?}",
                image.name
            ));
            return None;
        };
        // SAFETY: it is the same function, in the twin.
        register = unsafe { std::mem::transmute::<*mut c_void, RegisterBundle>(twin.as_ptr()) };
    }
    // SAFETY: the caller's promise.
    let record = unsafe { wrapper.cast::<[u8; wrapper::SIZE]>().read() };
    let is_ours = other_hip.is_none() && !runtime::is_follower();
    let (Ok(Wrapper::Packed { marker, index }), true) = (Wrapper::parse(&record), is_ours) else {
        // SAFETY: the caller's promise.
        return Some(unsafe { register(wrapper) });
    };
    // SAFETY: the caller's promise.
    let binary = known.or_else(|| Some(unsafe { add_binary(image?, marker as Pointer) }))?;
    // SAFETY: the caller's promise.
    let module = Arc::new(unsafe { Module::new(binary, marker as Pointer, index) });
    let handle = registry::add_module(&module);
    if module.binary.is_eager {
        module.load_early();
    }
    Some(handle)
}

/// # Safety
/// The binary's constructor is running, and `marker` is its marker.
unsafe fn add_binary(image: Image, marker: Pointer) -> Arc<Binary> {
    // rocBLAS takes the last library with `rocblas` anywhere in its path for itself.
    let stem = image.file_name().split(|&byte| byte == b'.').next().unwrap_or_default();
    let name = stem.strip_prefix(b"lib").filter(|name| name.len() > 4).unwrap_or_default();
    for shim in Image::all().iter().filter(|other| runtime::is_a_shim(other) && !name.is_empty()) {
        // SAFETY: a shim is never unloaded, and the constructor holds the dynamic linker's lock.
        unsafe { shim.hide_in_path(name) };
    }
    // SAFETY: the caller's promise.
    let sees_every_call = unsafe { redirect::is_in_place(marker) };
    // SAFETY: the caller's promise.
    registry::add_binary(unsafe { Binary::new(image, marker, sees_every_call) })
}

/// # Safety
/// `handle` came from [`register_bundle`], and is not used again.
unsafe fn unregister_bundle(handle: Pointer) {
    match guard(|| registry::module(handle)) {
        Some(Some(module)) if module.must_stay() => {}
        Some(Some(module)) => {
            guard(|| registry::remove_module(handle, &module.unregister()));
        }
        Some(None) if handle != 0 => {
            // SAFETY: this is the function's type.
            if let Some(unregister) = unsafe { UNREGISTER_BUNDLE.get::<UnregisterBundle>() } {
                // SAFETY: the handle is not the shim's, so it is that function's.
                unsafe { unregister(handle) };
            }
        }
        _ => {}
    }
}

/// # Safety
/// `handle` came from [`register_bundle`], `function` takes these arguments, and `name` is a C
/// string.
unsafe fn register(
    function: &Function,
    handle: Pointer,
    address: Pointer,
    name: Pointer,
    arguments: Arguments,
) {
    let Some(function) = function.address().filter(|_| handle != 0) else { return };
    let registration = Registration { function: function.addr().get(), address, arguments };
    match guard(|| registry::module(handle)) {
        Some(Some(module)) => {
            // SAFETY: the caller's promise.
            let name = unsafe { CStr::from_ptr(name as *const c_char) };
            guard(|| add(&module, registration, name.to_bytes()));
        }
        // SAFETY: the handle is not the shim's, so it is that function's.
        Some(None) => unsafe { registration.make(handle) },
        None => {}
    }
}

fn add(module: &Arc<Module>, registration: Registration, name: &[u8]) {
    // The host reads and writes a managed variable with no call at all.
    let is_managed = matches!(registration.arguments, Arguments::Managed(..));
    let cannot_wait =
        is_managed || module.binary.is_eager || module.binary.exports(registration.address, name);
    let owner = match registry::claim(registration.address, module) {
        // Each module's copy of a managed variable needs its address filled in.
        Err(owner) if !is_managed => owner,
        _ => {
            if cannot_wait {
                module.load_early();
            }
            module.add(registration);
            if is_managed && module.must_stay() {
                module.pin_binary();
            }
            return;
        }
    };
    if cannot_wait {
        owner.load_early();
    }
}

/// Defines and exports one `__hipRegister*` call. `$name` is the argument that names the thing in
/// the GPU's code.
macro_rules! registration {
    ($rest:literal($($argument:ident: $kind:ty),*), $name:ident, $arguments:expr) => {
        const _: () = {
            #[allow(clippy::too_many_arguments, reason = "they are HIP's")]
            unsafe fn call(handle: Pointer, address: Pointer, $($argument: $kind),*) {
                static FUNCTION: Function = function!("__", $rest);
                // SAFETY: clang's constructor keeps the contract of HIP's function.
                unsafe { register(&FUNCTION, handle, address, $name, $arguments) }
            }
            export!("__", $rest, call(handle: Pointer, address: Pointer, $($argument: $kind),*) -> ());
        };
    };
}

registration!(
    "RegisterFunction"(host: Pointer, device: Pointer, limit: c_uint, thread: Pointer,
        group: Pointer, block: Pointer, grid: Pointer, wave: Pointer),
    device,
    Arguments::Kernel([host, device], limit, [thread, group, block, grid, wave])
);
registration!(
    "RegisterVar"(host: Pointer, device: Pointer, external: c_int, size: usize, constant: c_int,
        global: c_int),
    host,
    Arguments::Variable([host, device], external, size, [constant, global])
);
registration!(
    "RegisterSurface"(host: Pointer, device: Pointer, kind: c_int, external: c_int),
    host,
    Arguments::Surface([host, device], [kind, external])
);
registration!(
    "RegisterTexture"(host: Pointer, device: Pointer, kind: c_int, normalized: c_int,
        external: c_int),
    host,
    Arguments::Texture([host, device], [kind, normalized, external])
);
registration!(
    "RegisterManagedVar"(value: Pointer, name: Pointer, size: usize, alignment: c_uint),
    name,
    Arguments::Managed(value, name, size, alignment)
);
