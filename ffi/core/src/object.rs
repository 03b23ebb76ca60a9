//! Placing a code object, and finding its kernels.

use core::ffi::{c_char, c_int, c_void};

use kpack_core::code_object::{CodeObject, Kernel};

use crate::opaque::Opaque;
use crate::pointers::{self, Text, emptied, required};
use crate::status::Status;

/// `kpack_core_resolve_t`
type Resolve = unsafe extern "C" fn(*mut c_void, *const u8, usize, *mut u64) -> c_int;

/// HSA asks for this much, whatever the kernel states.
const LEAST_KERNARG_ALIGNMENT: u32 = 16;

/// `kpack_core_object_t`
#[repr(C)]
struct CObject {
    image_size: u64,
    alignment: u64,
    version: u32,
    object: Opaque<CodeObject<'static>, 23>,
}

/// `kpack_core_kernel_t`
#[repr(C)]
pub(crate) struct CKernel {
    name: Text,
    kind: u32,
    kernarg_size: u32,
    kernarg_alignment: u32,
    group_size: u32,
    private_size: u32,
    max_workgroup_size: u32,
    pub descriptor: u64,
    /// The header counts it as opaque.
    pub base_alignment: u64,
    pub kernel: Opaque<Kernel<'static>, 22>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_core_parse(
    bytes: *const u8,
    size: usize,
    parsed: *mut CObject,
) -> Status {
    Status::of(|| {
        // SAFETY: the header's rules.
        let (parsed, bytes) = unsafe { (emptied(parsed)?, pointers::items(bytes, size)?) };
        let object = CodeObject::parse(bytes)?;
        parsed.image_size = object.image_size();
        parsed.alignment = object.alignment();
        parsed.version = object.version().into();
        parsed.object.set(object);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_core_place(
    object: Option<&CObject>,
    gpu: *const c_char,
    base: u64,
    image: *mut c_void,
    capacity: usize,
    resolve: Option<Resolve>,
    context: *mut c_void,
) -> Status {
    let resolve = |name: &str| {
        let mut address = 0;
        // SAFETY: the callback's contract is to read only that name, and write only that address.
        let status = unsafe { resolve?(context, name.as_ptr(), name.len(), &raw mut address) };
        (status == 0).then_some(address)
    };
    Status::of(|| {
        // SAFETY: the header's rules.
        let (gpu, image) = unsafe { (pointers::gpu(gpu)?, pointers::buffer(image, capacity)?) };
        required(object)?.object.get()?.place(&gpu, base, image, resolve)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_core_find_kernel(
    object: Option<&CObject>,
    name: *const c_char,
    found: *mut CKernel,
) -> Status {
    Status::of(|| {
        // SAFETY: the header's rules.
        let (found, name) = unsafe { (emptied(found)?, pointers::string(name)?) };
        find(required(object)?, &|_, kernel| kernel.name == name, found)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_core_kernel_at(
    object: Option<&CObject>,
    index: usize,
    found: *mut CKernel,
) -> Status {
    // SAFETY: the header's rules.
    let found = unsafe { emptied(found) };
    Status::of(|| find(required(object)?, &|at, _| at == index, found?))
}

fn find(
    object: &CObject,
    is_wanted: &dyn Fn(usize, &Kernel<'_>) -> bool,
    found: &mut CKernel,
) -> Result<(), Status> {
    let object = object.object.get()?;
    let mut kernels = object.metadata()?.kernels().enumerate();
    let (_, kernel) =
        kernels.find(|(at, kernel)| is_wanted(*at, kernel)).ok_or(Status::NoSuchKernel)?;
    found.descriptor = object.descriptor(kernel.symbol)?.offset;
    found.base_alignment = object.alignment();
    found.name = kernel.name.into();
    found.kind = match kernel.kind {
        "init" => 1,
        "fini" => 2,
        _ => 0,
    };
    found.kernarg_size = kernel.kernarg_size;
    found.kernarg_alignment = kernel.kernarg_alignment.max(LEAST_KERNARG_ALIGNMENT);
    found.group_size = kernel.group_size;
    found.private_size = kernel.private_size;
    found.max_workgroup_size = kernel.max_workgroup_size;
    found.kernel.set(kernel);
    Ok(())
}
