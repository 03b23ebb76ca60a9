//! Every call of HIP 5 to 7 that takes a kernel's or variable's host address.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::addresses::{Addresses, Dim3, GraphNode, KernelNode, Launch, Launches};
use crate::module::Pointer;
use crate::runtime::{Function, Status, export, function};
use crate::{gate, registry, report, runtime};

/// `hipErrorNotSupported`.
const NOT_SUPPORTED: Status = 801;

/// What a call returns.
pub(crate) trait Outcome: Copy {
    fn failure(status: Status) -> Self;

    fn is_failure(self) -> bool;
}

impl Outcome for Status {
    fn failure(status: Status) -> Self {
        status
    }

    fn is_failure(self) -> bool {
        self != 0
    }
}

impl Outcome for *const c_char {
    fn failure(_: Status) -> Self {
        std::ptr::null()
    }

    fn is_failure(self) -> bool {
        self.is_null()
    }
}

#[cold]
pub(crate) fn unsupported<T: Outcome>(function: &Function) -> T {
    report::print(format_args!(
        "no HIP runtime with {} is loaded",
        function.name.to_string_lossy()
    ));
    T::failure(NOT_SUPPORTED)
}

/// A function of HIP, and what the shim has in its place.
pub(crate) struct Call {
    pub function: &'static Function,
    pub replacement: fn() -> *mut c_void,
}

/// Each row is a call without its `hip`, where its host addresses are, and the stream of a launch.
macro_rules! calls {
    ($($rest:ident($($argument:ident: $kind:ty),*) -> $result:ty, $addresses:expr $(, $stream:ident)?;)*) => {
        pub(crate) static CALLS: &[Call] = &[$({
            type Real = unsafe extern "C" fn($($kind),*) -> $result;
            static FUNCTION: Function = function!("", stringify!($rest));

            #[inline(never)]
            #[allow(clippy::too_many_arguments, reason = "they are HIP's")]
            unsafe extern "C" fn call($($argument: $kind),*) -> $result {
                // SAFETY: the row repeats HIP's header, and the caller keeps that contract.
                unsafe {
                    let Some(real) = FUNCTION.get::<Real>() else { return unsupported(&FUNCTION) };
                    let stream = 0 $(+ $stream)?;
                    run(&mut |visit| $addresses.for_each(visit), stream, &mut || real($($argument),*))
                }
            }

            #[inline]
            #[allow(clippy::too_many_arguments, reason = "they are HIP's")]
            unsafe fn from_attached($($argument: $kind),*) -> $result {
                // SAFETY: as above. What wraps HIP's function has its type.
                unsafe {
                    let outer = FUNCTION.outer().map(|address| std::mem::transmute::<*mut c_void, Real>(address.as_ptr()));
                    outer.unwrap_or(call)($($argument),*)
                }
            }
            export!("", stringify!($rest), call, from_attached($($argument: $kind),*) -> $result);

            Call { function: &FUNCTION, replacement: || call as *mut c_void }
        }),*];
    };
}

/// Shows each host address of a call to its argument.
type EachAddress<'a> = &'a mut dyn FnMut(&mut dyn FnMut(Pointer));

/// What all calls do. It is not copied into each, to keep the shim small.
#[inline(never)]
fn run<T: Outcome>(addresses: EachAddress<'_>, stream: Pointer, call: &mut dyn FnMut() -> T) -> T {
    if runtime::is_follower() {
        return call();
    }
    let mut status = 0;
    addresses(&mut |address| status = status.max(registry::prepare(address, stream)));
    let outcome = if status == 0 { gate::pass(call) } else { T::failure(status) };
    if outcome.is_failure() {
        addresses(&mut registry::explain);
    }
    outcome
}

calls! {
    // Launching.
    LaunchKernel(kernel: Pointer, grid: Dim3, block: Dim3, arguments: Pointer, shared: usize,
        stream: Pointer) -> Status, kernel, stream;
    LaunchKernel_spt(kernel: Pointer, grid: Dim3, block: Dim3, arguments: Pointer, shared: usize,
        stream: Pointer) -> Status, kernel, stream;
    ExtLaunchKernel(kernel: Pointer, grid: Dim3, block: Dim3, arguments: Pointer, shared: usize,
        stream: Pointer, start: Pointer, stop: Pointer, flags: c_int) -> Status, kernel, stream;
    LaunchCooperativeKernel(kernel: Pointer, grid: Dim3, block: Dim3, arguments: Pointer,
        shared: c_uint, stream: Pointer) -> Status, kernel, stream;
    LaunchCooperativeKernel_spt(kernel: Pointer, grid: Dim3, block: Dim3, arguments: Pointer,
        shared: c_uint, stream: Pointer) -> Status, kernel, stream;
    LaunchKernelExC(config: Pointer, kernel: Pointer, arguments: Pointer) -> Status, kernel;
    LaunchByPtr(kernel: Pointer) -> Status, kernel;
    LaunchCooperativeKernelMultiDevice(launches: *const Launch, count: c_int, flags: c_uint)
        -> Status, Launches(launches, count);
    ExtLaunchMultiKernelMultiDevice(launches: *const Launch, count: c_int, flags: c_uint) -> Status,
        Launches(launches, count);

    // Attributes and occupancy.
    FuncGetAttributes(attributes: Pointer, kernel: Pointer) -> Status, kernel;
    FuncSetAttribute(kernel: Pointer, attribute: c_int, value: c_int) -> Status, kernel;
    FuncSetCacheConfig(kernel: Pointer, config: c_int) -> Status, kernel;
    FuncSetSharedMemConfig(kernel: Pointer, config: c_int) -> Status, kernel;
    GetFuncBySymbol(function: Pointer, kernel: Pointer) -> Status, kernel;
    KernelNameRefByPtr(kernel: Pointer, stream: Pointer) -> *const c_char, kernel;
    OccupancyMaxActiveBlocksPerMultiprocessor(blocks: Pointer, kernel: Pointer, size: c_int,
        shared: usize) -> Status, kernel;
    OccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks: Pointer, kernel: Pointer,
        size: c_int, shared: usize, flags: c_uint) -> Status, kernel;
    OccupancyMaxPotentialBlockSize(grid: Pointer, block: Pointer, kernel: Pointer, shared: usize,
        limit: c_int) -> Status, kernel;
    OccupancyMaxPotentialClusterSize(result: Pointer, kernel: Pointer, config: Pointer) -> Status,
        kernel;
    OccupancyMaxActiveClusters(result: Pointer, kernel: Pointer, config: Pointer) -> Status, kernel;
    OccupancyAvailableDynamicSMemPerBlock(shared: Pointer, kernel: Pointer, blocks: c_int,
        size: c_int) -> Status, kernel;

    // Variables.
    GetSymbolAddress(result: Pointer, symbol: Pointer) -> Status, symbol;
    GetSymbolSize(result: Pointer, symbol: Pointer) -> Status, symbol;
    GetTextureReference(result: Pointer, symbol: Pointer) -> Status, symbol;
    MemcpyToSymbol(symbol: Pointer, from: Pointer, size: usize, offset: usize, kind: c_int)
        -> Status, symbol;
    MemcpyToSymbol_spt(symbol: Pointer, from: Pointer, size: usize, offset: usize, kind: c_int)
        -> Status, symbol;
    MemcpyFromSymbol(to: Pointer, symbol: Pointer, size: usize, offset: usize, kind: c_int)
        -> Status, symbol;
    MemcpyFromSymbol_spt(to: Pointer, symbol: Pointer, size: usize, offset: usize, kind: c_int)
        -> Status, symbol;
    MemcpyToSymbolAsync(symbol: Pointer, from: Pointer, size: usize, offset: usize, kind: c_int,
        stream: Pointer) -> Status, symbol;
    MemcpyToSymbolAsync_spt(symbol: Pointer, from: Pointer, size: usize, offset: usize, kind: c_int,
        stream: Pointer) -> Status, symbol;
    MemcpyFromSymbolAsync(to: Pointer, symbol: Pointer, size: usize, offset: usize, kind: c_int,
        stream: Pointer) -> Status, symbol;
    MemcpyFromSymbolAsync_spt(to: Pointer, symbol: Pointer, size: usize, offset: usize, kind: c_int,
        stream: Pointer) -> Status, symbol;

    // Graphs.
    GraphAddKernelNode(node: Pointer, graph: Pointer, after: Pointer, count: usize,
        parameters: *const KernelNode) -> Status, parameters;
    GraphKernelNodeSetParams(node: Pointer, parameters: *const KernelNode) -> Status, parameters;
    GraphExecKernelNodeSetParams(graph: Pointer, node: Pointer, parameters: *const KernelNode)
        -> Status, parameters;
    GraphAddNode(node: Pointer, graph: Pointer, after: Pointer, count: usize,
        parameters: *const GraphNode) -> Status, parameters;
    GraphNodeSetParams(node: Pointer, parameters: *const GraphNode) -> Status, parameters;
    GraphExecNodeSetParams(graph: Pointer, node: Pointer, parameters: *const GraphNode) -> Status,
        parameters;
    GraphAddMemcpyNodeToSymbol(node: Pointer, graph: Pointer, after: Pointer, count: usize,
        symbol: Pointer, from: Pointer, size: usize, offset: usize, kind: c_int) -> Status, symbol;
    GraphAddMemcpyNodeFromSymbol(node: Pointer, graph: Pointer, after: Pointer, count: usize,
        to: Pointer, symbol: Pointer, size: usize, offset: usize, kind: c_int) -> Status, symbol;
    GraphMemcpyNodeSetParamsToSymbol(node: Pointer, symbol: Pointer, from: Pointer, size: usize,
        offset: usize, kind: c_int) -> Status, symbol;
    GraphMemcpyNodeSetParamsFromSymbol(node: Pointer, to: Pointer, symbol: Pointer, size: usize,
        offset: usize, kind: c_int) -> Status, symbol;
    GraphExecMemcpyNodeSetParamsToSymbol(graph: Pointer, node: Pointer, symbol: Pointer,
        from: Pointer, size: usize, offset: usize, kind: c_int) -> Status, symbol;
    GraphExecMemcpyNodeSetParamsFromSymbol(graph: Pointer, node: Pointer, to: Pointer,
        symbol: Pointer, size: usize, offset: usize, kind: c_int) -> Status, symbol;

    // Texture references, which are variables.
    BindTexture(offset: Pointer, texture: Pointer, memory: Pointer, format: Pointer, size: usize)
        -> Status, texture;
    BindTexture2D(offset: Pointer, texture: Pointer, memory: Pointer, format: Pointer, width: usize,
        height: usize, pitch: usize) -> Status, texture;
    BindTextureToArray(texture: Pointer, array: Pointer, format: Pointer) -> Status, texture;
    BindTextureToMipmappedArray(texture: Pointer, array: Pointer, format: Pointer) -> Status,
        texture;
    UnbindTexture(texture: Pointer) -> Status, texture;
    GetTextureAlignmentOffset(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetAddress(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetArray(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetBorderColor(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetFilterMode(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetFlags(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetMaxAnisotropy(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetMipMappedArray(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetMipmapFilterMode(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetMipmapLevelBias(result: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetAddressMode(mode: Pointer, texture: Pointer, dimension: c_int) -> Status, texture;
    TexRefGetFormat(first: Pointer, second: Pointer, texture: Pointer) -> Status, texture;
    TexRefGetMipmapLevelClamp(first: Pointer, second: Pointer, texture: Pointer) -> Status, texture;
    TexRefSetAddress(offset: Pointer, texture: Pointer, memory: Pointer, size: usize) -> Status,
        texture;
    TexRefSetAddress2D(texture: Pointer, format: Pointer, memory: Pointer, pitch: usize) -> Status,
        texture;
    TexRefSetAddressMode(texture: Pointer, first: c_int, second: c_int) -> Status, texture;
    TexRefSetFormat(texture: Pointer, first: c_int, second: c_int) -> Status, texture;
    TexRefSetArray(texture: Pointer, array: Pointer, flags: c_uint) -> Status, texture;
    TexRefSetMipmappedArray(texture: Pointer, array: Pointer, flags: c_uint) -> Status, texture;
    TexRefSetBorderColor(texture: Pointer, color: Pointer) -> Status, texture;
    TexRefSetFilterMode(texture: Pointer, mode: c_int) -> Status, texture;
    TexRefSetMipmapFilterMode(texture: Pointer, mode: c_int) -> Status, texture;
    TexRefSetFlags(texture: Pointer, value: c_uint) -> Status, texture;
    TexRefSetMaxAnisotropy(texture: Pointer, value: c_uint) -> Status, texture;
    TexRefSetMipmapLevelBias(texture: Pointer, bias: f32) -> Status, texture;
    TexRefSetMipmapLevelClamp(texture: Pointer, low: f32, high: f32) -> Status, texture;
}
