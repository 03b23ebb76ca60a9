//! `kpack_core::device`

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::Range;

use kpack_core::code_object::{CodeObject, Descriptor};
use kpack_core::device::{
    Access, AddressConfig, CodeHandle, Command, DType, DeployError, DeployedKernel, Device,
    DeviceMemory, Error, KernelContext, Mapping, MemoryKind, MmuMapMsg, PeId, PeMemAllocator,
    PeMmu, Permissions, PhysicalAddress, Placement, Shard, ShardSpec, SoftwareDevice, Tensor,
    TensorHandle, Tile, VirtualAllocator,
};
use kpack_core::target::Target;

use crate::AutoTraits;

implements!(Access: AutoTraits, Copy, Debug, Display, Eq);

pub fn access_variants(access: Access) {
    match access {
        Access::Read => {}
        Access::Write => {}
        Access::Execute => {}
        _ => {}
    }
}

implements!(AddressConfig: AutoTraits, Copy, Debug, Default, Eq);

pub fn address_config_fields(config: AddressConfig) {
    let AddressConfig {
        sip_count,
        cubes_per_sip,
        pes_per_cube,
        hbm_bytes_per_cube,
        hbm_slices_per_cube,
        tcm_bytes_per_pe,
        tcm_scheduler_reserved_bytes,
        sram_bytes_per_cube,
        ..
    } = config;
    let _: u32 = sip_count;
    let _: u32 = cubes_per_sip;
    let _: u32 = pes_per_cube;
    let _: u64 = hbm_bytes_per_cube;
    let _: u32 = hbm_slices_per_cube;
    let _: u64 = tcm_bytes_per_pe;
    let _: u64 = tcm_scheduler_reserved_bytes;
    let _: u64 = sram_bytes_per_cube;
}

pub fn address_config_usable(config: &AddressConfig, kind: MemoryKind) -> Range<u64> {
    AddressConfig::usable(config, kind)
}

implements!(CodeHandle: AutoTraits, Debug);

pub fn code_handle_va_base(handle: &CodeHandle) -> u64 {
    CodeHandle::va_base(handle)
}

pub fn code_handle_shards(handle: &CodeHandle) -> &[Shard] {
    CodeHandle::shards(handle)
}

pub fn code_handle_kernels(handle: &CodeHandle) -> &[DeployedKernel] {
    CodeHandle::kernels(handle)
}

pub fn code_handle_kernel<'s>(handle: &'s CodeHandle, name: &str) -> Option<&'s DeployedKernel> {
    CodeHandle::kernel(handle, name)
}

implements!(Command: AutoTraits, Copy, Debug, Eq);

pub fn command_variants(command: Command) {
    match command {
        Command::DmaRead { src_addr, nbytes } => {
            let _: u64 = src_addr;
            let _: u64 = nbytes;
        }
        Command::DmaWrite { dst_addr, tile } => {
            let _: u64 = dst_addr;
            let _: Tile = tile;
        }
        _ => {}
    }
}

implements!(DType: AutoTraits, Copy, Debug, Eq);

pub fn d_type_variants(kind: DType) {
    match kind {
        DType::U8 => {}
        DType::F16 => {}
        DType::Bf16 => {}
        DType::I32 => {}
        DType::F32 => {}
        DType::F64 => {}
        _ => {}
    }
}

pub fn d_type_itemsize(kind: DType) -> u64 {
    DType::itemsize(kind)
}

implements!(
    DeployError<'static>:
    AutoTraits, Copy, Debug, Display, Eq, From<Error>,
    From<kpack_core::code_object::Error<'static>>, std::error::Error
);

pub fn deploy_error_variants<'a>(error: DeployError<'a>) {
    match error {
        DeployError::CodeObject(value) => {
            let _: kpack_core::code_object::Error<'a> = value;
        }
        DeployError::Memory(value) => {
            let _: Error = value;
        }
        _ => {}
    }
}

implements!(DeployedKernel: AutoTraits, Clone, Debug);

pub fn deployed_kernel_fields(kernel: DeployedKernel) {
    let DeployedKernel { name, address, entry, descriptor, .. } = kernel;
    let _: String = name;
    let _: u64 = address;
    let _: u64 = entry;
    let _: Descriptor = descriptor;
}

/// Users can implement the trait with these methods, and call them through `dyn`.
pub struct OwnDevice(pub Box<dyn Device>);

impl Device for OwnDevice {
    fn page_size(&self) -> u64 {
        self.0.page_size()
    }

    fn map(&mut self, message: &MmuMapMsg) -> Result<(), Error> {
        self.0.map(message)
    }

    fn unmap(&mut self, pe: PeId, va: u64) {
        self.0.unmap(pe, va)
    }

    fn write(&mut self, pe: PeId, va: u64, bytes: &[u8]) -> Result<(), Error> {
        self.0.write(pe, va, bytes)
    }

    fn read(&mut self, pe: PeId, va: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.0.read(pe, va, bytes)
    }

    fn invalidate_instruction_cache(&mut self, pe: PeId) -> Result<(), Error> {
        self.0.invalidate_instruction_cache(pe)
    }
}

implements!(DeviceMemory: AutoTraits, Debug);

pub fn device_memory_deploy_code<'a>(
    memory: &mut DeviceMemory,
    device: &mut (impl Device + ?Sized),
    object: &CodeObject<'a>,
    gpu: &Target<'_>,
    pe_indexes: &[u32],
    resolve: impl FnMut(&str) -> Option<u64>,
) -> Result<CodeHandle, DeployError<'a>> {
    DeviceMemory::deploy_code(memory, device, object, gpu, pe_indexes, resolve)
}

pub fn device_memory_release_code(
    memory: &mut DeviceMemory,
    device: &mut (impl Device + ?Sized),
    code: CodeHandle,
) -> Result<(), Error> {
    DeviceMemory::release_code(memory, device, code)
}

pub fn device_memory_new(
    addresses: VirtualAllocator,
    allocators: Vec<PeMemAllocator>,
) -> Result<DeviceMemory, Error> {
    DeviceMemory::new(addresses, allocators)
}

pub fn device_memory_for_cube(
    config: &AddressConfig,
    addresses: VirtualAllocator,
) -> Result<DeviceMemory, Error> {
    DeviceMemory::for_cube(config, addresses)
}

pub fn device_memory_addresses(memory: &DeviceMemory) -> &VirtualAllocator {
    DeviceMemory::addresses(memory)
}

pub fn device_memory_allocators(memory: &DeviceMemory) -> &[PeMemAllocator] {
    DeviceMemory::allocators(memory)
}

pub fn device_memory_deploy_tensor(
    memory: &mut DeviceMemory,
    name: &str,
    shape: &[u64],
    dtype: DType,
    placement: &Placement,
) -> Result<TensorHandle, Error> {
    DeviceMemory::deploy_tensor(memory, name, shape, dtype, placement)
}

pub fn device_memory_deploy_tensor_in(
    memory: &mut DeviceMemory,
    kind: MemoryKind,
    name: &str,
    shape: &[u64],
    dtype: DType,
    placement: &Placement,
) -> Result<TensorHandle, Error> {
    DeviceMemory::deploy_tensor_in(memory, kind, name, shape, dtype, placement)
}

pub fn device_memory_release_tensor(
    memory: &mut DeviceMemory,
    device: &mut (impl Device + ?Sized),
    tensor: TensorHandle,
) -> Result<(), Error> {
    DeviceMemory::release_tensor(memory, device, tensor)
}

implements!(Error: AutoTraits, Copy, Debug, Display, Eq, std::error::Error);

pub fn error_variants(error: Error) {
    match error {
        Error::Config(value) => {
            let _: &'static str = value;
        }
        Error::NotAPowerOfTwo(value) => {
            let _: u64 = value;
        }
        Error::ZeroSize => {}
        Error::Overflow => {}
        Error::OutOfAddresses(value) => {
            let _: u64 = value;
        }
        Error::OutOfMemory { pe, kind, size } => {
            let _: PeId = pe;
            let _: MemoryKind = kind;
            let _: u64 = size;
        }
        Error::HostMemory(value) => {
            let _: u64 = value;
        }
        Error::NotAllocated(value) => {
            let _: u64 = value;
        }
        Error::NoAllocator(value) => {
            let _: u32 = value;
        }
        Error::NoPe(value) => {
            let _: PeId = value;
        }
        Error::OutsideMemory(value) => {
            let _: u64 = value;
        }
        Error::Overlap(value) => {
            let _: u64 = value;
        }
        Error::NotMapped(value) => {
            let _: u64 = value;
        }
        Error::Fault { va, access } => {
            let _: u64 = va;
            let _: Access = access;
        }
        Error::UnevenSplit { extent, pes } => {
            let _: u64 = extent;
            let _: u32 = pes;
        }
        Error::Placement(value) => {
            let _: &'static str = value;
        }
        Error::WrongLength(value) => {
            let _: u64 = value;
        }
        Error::UnknownTile => {}
        Error::Device(value) => {
            let _: &'static str = value;
        }
        _ => {}
    }
}

implements!(KernelContext: AutoTraits, Clone, Debug, Default);

pub fn kernel_context_new(pe_id: u32, num_programs: u32, dispatch_cycles: u64) -> KernelContext {
    KernelContext::new(pe_id, num_programs, dispatch_cycles)
}

pub fn kernel_context_program_id(context: &KernelContext, axis: u32) -> u32 {
    KernelContext::program_id(context, axis)
}

pub fn kernel_context_num_programs(context: &KernelContext, axis: u32) -> u32 {
    KernelContext::num_programs(context, axis)
}

pub fn kernel_context_load(
    context: &mut KernelContext,
    va: u64,
    shape: &[u64],
    dtype: DType,
) -> Result<Tile, Error> {
    KernelContext::load(context, va, shape, dtype)
}

pub fn kernel_context_store(context: &mut KernelContext, va: u64, tile: Tile) {
    KernelContext::store(context, va, tile)
}

pub fn kernel_context_commands(context: &KernelContext) -> &[Command] {
    KernelContext::commands(context)
}

pub fn kernel_context_cycles(context: &KernelContext) -> u64 {
    KernelContext::cycles(context)
}

implements!(Mapping: AutoTraits, Copy, Debug, Eq);

pub fn mapping_fields(mapping: Mapping) {
    let Mapping { va, pa, size, permissions } = mapping;
    let _: u64 = va;
    let _: PhysicalAddress = pa;
    let _: u64 = size;
    let _: Permissions = permissions;
}

implements!(MemoryKind: AutoTraits, Copy, Debug, Display, Hash, Ord);

pub fn memory_kind_variants(kind: MemoryKind) {
    match kind {
        MemoryKind::Hbm => {}
        MemoryKind::Tcm => {}
        MemoryKind::Sram => {}
        _ => {}
    }
}

implements!(MmuMapMsg: AutoTraits, Copy, Debug, Eq);

pub fn mmu_map_msg_fields(msg: MmuMapMsg) {
    let MmuMapMsg { pe, mapping } = msg;
    let _: PeId = pe;
    let _: Mapping = mapping;
}

implements!(PeId: AutoTraits, Copy, Debug, Default, Display, Hash, Ord);

pub fn pe_id_fields(id: PeId) {
    let PeId { rack, sip, cube, pe } = id;
    let _: u32 = rack;
    let _: u32 = sip;
    let _: u32 = cube;
    let _: u32 = pe;
}

pub const fn pe_id_in_first_cube(pe: u32) -> PeId {
    PeId::in_first_cube(pe)
}

implements!(PeMemAllocator: AutoTraits, Clone, Debug);

pub fn pe_mem_allocator_new(pe: PeId, config: &AddressConfig) -> Result<PeMemAllocator, Error> {
    PeMemAllocator::new(pe, config)
}

pub fn pe_mem_allocator_pe(allocator: &PeMemAllocator) -> PeId {
    PeMemAllocator::pe(allocator)
}

pub fn pe_mem_allocator_allocate(
    allocator: &mut PeMemAllocator,
    kind: MemoryKind,
    size: u64,
    alignment: u64,
) -> Result<PhysicalAddress, Error> {
    PeMemAllocator::allocate(allocator, kind, size, alignment)
}

pub fn pe_mem_allocator_free(
    allocator: &mut PeMemAllocator,
    pa: PhysicalAddress,
) -> Result<(), Error> {
    PeMemAllocator::free(allocator, pa)
}

pub fn pe_mem_allocator_free_ranges(
    allocator: &PeMemAllocator,
    kind: MemoryKind,
) -> impl Iterator<Item = Range<u64>> {
    PeMemAllocator::free_ranges(allocator, kind)
}

implements!(PeMmu: AutoTraits, Clone, Debug);

pub fn pe_mmu_new(page_size: u64) -> Result<PeMmu, Error> {
    PeMmu::new(page_size)
}

pub fn pe_mmu_page_size(mmu: &PeMmu) -> u64 {
    PeMmu::page_size(mmu)
}

pub fn pe_mmu_num_entries(mmu: &PeMmu) -> usize {
    PeMmu::num_entries(mmu)
}

pub fn pe_mmu_map(mmu: &mut PeMmu, mapping: Mapping) -> Result<(), Error> {
    PeMmu::map(mmu, mapping)
}

pub fn pe_mmu_unmap(mmu: &mut PeMmu, va: u64) -> Result<Mapping, Error> {
    PeMmu::unmap(mmu, va)
}

pub fn pe_mmu_translate(mmu: &PeMmu, va: u64, access: Access) -> Result<PhysicalAddress, Error> {
    PeMmu::translate(mmu, va, access)
}

implements!(Permissions: AutoTraits, Copy, Debug, Eq);

pub fn permissions_fields(permissions: Permissions) {
    let Permissions { read, write, execute } = permissions;
    let _: bool = read;
    let _: bool = write;
    let _: bool = execute;
}

const _: Permissions = Permissions::READ_WRITE;

pub fn permissions_allow(permissions: Permissions, access: Access) -> bool {
    Permissions::allow(permissions, access)
}

implements!(PhysicalAddress: AutoTraits, Copy, Debug, Hash, Ord);

pub fn physical_address_fields(address: PhysicalAddress) {
    let PhysicalAddress { pe, kind, offset } = address;
    let _: PeId = pe;
    let _: MemoryKind = kind;
    let _: u64 = offset;
}

implements!(Placement: AutoTraits, Clone, Debug, Eq);

pub fn placement_variants(placement: Placement) {
    match placement {
        Placement::ColumnWise(value) => {
            let _: u32 = value;
        }
        Placement::RowWise(value) => {
            let _: u32 = value;
        }
        Placement::Replicate(value) => {
            let _: u32 = value;
        }
        Placement::Shards(value) => {
            let _: Vec<ShardSpec> = value;
        }
        _ => {}
    }
}

pub fn placement_shards(
    placement: &Placement,
    shape: &[u64],
    dtype: DType,
) -> Result<Vec<ShardSpec>, Error> {
    Placement::shards(placement, shape, dtype)
}

implements!(Shard: AutoTraits, Copy, Debug, Eq);

pub fn shard_fields(shard: Shard) {
    let Shard { pa, nbytes, offset_bytes } = shard;
    let _: PhysicalAddress = pa;
    let _: u64 = nbytes;
    let _: u64 = offset_bytes;
}

implements!(ShardSpec: AutoTraits, Copy, Debug, Eq);

pub fn shard_spec_fields(spec: ShardSpec) {
    let ShardSpec { pe_index, offset_bytes, nbytes } = spec;
    let _: u32 = pe_index;
    let _: u64 = offset_bytes;
    let _: u64 = nbytes;
}

implements!(SoftwareDevice: AutoTraits, Debug, Device);

pub fn software_device_new(
    config: &AddressConfig,
    page_size: u64,
) -> Result<SoftwareDevice, Error> {
    SoftwareDevice::new(config, page_size)
}

pub fn software_device_mmu(device: &SoftwareDevice, pe: PeId) -> Result<&PeMmu, Error> {
    SoftwareDevice::mmu(device, pe)
}

pub fn software_device_resident_bytes(device: &SoftwareDevice) -> u64 {
    SoftwareDevice::resident_bytes(device)
}

pub fn software_device_run(
    device: &mut SoftwareDevice,
    pe: PeId,
    commands: &[Command],
) -> Result<Vec<Vec<u8>>, Error> {
    SoftwareDevice::run(device, pe, commands)
}

implements!(Tensor: AutoTraits, Debug);

pub fn tensor_new(name: &str, shape: &[u64], dtype: DType) -> Tensor {
    Tensor::new(name, shape, dtype)
}

pub fn tensor_deploy<'s>(
    tensor: &'s mut Tensor,
    memory: &mut DeviceMemory,
    placement: &Placement,
) -> Result<&'s TensorHandle, Error> {
    Tensor::deploy(tensor, memory, placement)
}

pub fn tensor_handle(tensor: &Tensor) -> Option<&TensorHandle> {
    Tensor::handle(tensor)
}

pub fn tensor_take_handle(tensor: &mut Tensor) -> Option<TensorHandle> {
    Tensor::take_handle(tensor)
}

pub fn tensor_va(tensor: &Tensor) -> Option<u64> {
    Tensor::va(tensor)
}

implements!(TensorHandle: AutoTraits, Debug, Eq);

pub fn tensor_handle_new(
    name: &str,
    shape: &[u64],
    dtype: DType,
    shards: Vec<Shard>,
    va_base: u64,
) -> Result<TensorHandle, Error> {
    TensorHandle::new(name, shape, dtype, shards, va_base)
}

pub fn tensor_handle_name(handle: &TensorHandle) -> &str {
    TensorHandle::name(handle)
}

pub fn tensor_handle_shape(handle: &TensorHandle) -> &[u64] {
    TensorHandle::shape(handle)
}

pub fn tensor_handle_dtype(handle: &TensorHandle) -> DType {
    TensorHandle::dtype(handle)
}

pub fn tensor_handle_itemsize(handle: &TensorHandle) -> u64 {
    TensorHandle::itemsize(handle)
}

pub fn tensor_handle_nbytes(handle: &TensorHandle) -> u64 {
    TensorHandle::nbytes(handle)
}

pub fn tensor_handle_va_base(handle: &TensorHandle) -> u64 {
    TensorHandle::va_base(handle)
}

pub fn tensor_handle_shards(handle: &TensorHandle) -> &[Shard] {
    TensorHandle::shards(handle)
}

pub fn tensor_handle_map_messages(
    handle: &TensorHandle,
) -> impl Iterator<Item = MmuMapMsg> + Clone {
    TensorHandle::map_messages(handle)
}

pub fn tensor_handle_map(
    handle: &TensorHandle,
    device: &mut (impl Device + ?Sized),
) -> Result<(), Error> {
    TensorHandle::map(handle, device)
}

pub fn tensor_handle_upload(
    handle: &TensorHandle,
    device: &mut (impl Device + ?Sized),
    data: &[u8],
) -> Result<(), Error> {
    TensorHandle::upload(handle, device, data)
}

pub fn tensor_handle_download(
    handle: &TensorHandle,
    device: &mut (impl Device + ?Sized),
    data: &mut [u8],
) -> Result<(), Error> {
    TensorHandle::download(handle, device, data)
}

implements!(Tile: AutoTraits, Copy, Debug, Eq);

pub fn tile_fields(tile: Tile) {
    let Tile { index, nbytes } = tile;
    let _: usize = index;
    let _: u64 = nbytes;
}

implements!(VirtualAllocator: AutoTraits, Clone, Debug);

pub fn virtual_allocator_new(
    base: u64,
    size: u64,
    page_size: u64,
) -> Result<VirtualAllocator, Error> {
    VirtualAllocator::new(base, size, page_size)
}

pub fn virtual_allocator_allocate(
    allocator: &mut VirtualAllocator,
    size: u64,
    alignment: u64,
) -> Result<u64, Error> {
    VirtualAllocator::allocate(allocator, size, alignment)
}

pub fn virtual_allocator_free(allocator: &mut VirtualAllocator, va: u64) -> Result<(), Error> {
    VirtualAllocator::free(allocator, va)
}

pub fn virtual_allocator_free_ranges(
    allocator: &VirtualAllocator,
) -> impl Iterator<Item = Range<u64>> {
    VirtualAllocator::free_ranges(allocator)
}

pub fn run_kernel<A>(
    kernel: impl FnOnce(&mut KernelContext, A) -> Result<(), Error>,
    context: &mut KernelContext,
    arguments: A,
) -> Result<&[Command], Error> {
    kpack_core::device::run_kernel(kernel, context, arguments)
}
