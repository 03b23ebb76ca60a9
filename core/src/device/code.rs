//! Deploying a code object through the allocators and MMUs that tensors use.

use alloc::string::String;
use alloc::vec::Vec;

use super::memory::{Region, Request, map_all, unmap_all};
use super::{
    DType, DeployError, Device, DeviceMemory, Error, Mapping, MemoryKind, MmuMapMsg, Permissions,
    Placement, Result, Shard, ShardSpec, power_of_two, zeroed,
};
use crate::code_object::{CodeObject, Descriptor, Location};
use crate::target::Target;

/// A kernel that is ready to dispatch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeployedKernel {
    /// Its name, without `.kd`.
    pub name: String,
    /// The virtual address of its descriptor, which a dispatch names.
    pub address: u64,
    /// The virtual address of its first instruction.
    pub entry: u64,
    /// What lies at `address`.
    pub descriptor: Descriptor,
}

/// A code object that is mapped and uploaded. It does not borrow the object's file.
///
/// ```
/// fn has_saxpy(code: &kpack_core::device::CodeHandle) -> bool {
///     code.kernel("saxpy").is_some()
/// }
/// ```
#[derive(Debug)]
#[must_use = "its memory stays taken until `DeviceMemory::release_code`"]
pub struct CodeHandle {
    region: Region,
    pages: Vec<Pages>,
    kernels: Vec<DeployedKernel>,
}

/// Whole pages of the image with the same permissions.
#[derive(Clone, Copy, Debug)]
struct Pages {
    start: u64,
    end: u64,
    permissions: Permissions,
}

impl CodeHandle {
    /// The image's virtual address, the same on every PE.
    pub fn va_base(&self) -> u64 {
        self.region.base
    }

    /// Each PE's copy of the image.
    pub fn shards(&self) -> &[Shard] {
        &self.region.shards
    }

    /// The kernels, by name.
    pub fn kernels(&self) -> &[DeployedKernel] {
        &self.kernels
    }

    /// The kernel with this name, with or without `.kd`.
    pub fn kernel(&self, name: &str) -> Option<&DeployedKernel> {
        let name = name.strip_suffix(".kd").unwrap_or(name);
        self.kernels.get(self.kernels.binary_search_by(|it| it.name.as_str().cmp(name)).ok()?)
    }

    fn map_messages(&self) -> impl Iterator<Item = MmuMapMsg> + Clone {
        self.shards().iter().flat_map(move |copy| {
            self.pages.iter().map(move |&Pages { start, end, permissions }| {
                let (va, pa) = (self.va_base() + start, copy.pa.plus(start));
                MmuMapMsg { pe: pa.pe, mapping: Mapping { va, pa, size: end - start, permissions } }
            })
        })
    }

    /// Relocates, maps and uploads. After a failure nothing is mapped.
    fn load<'a>(
        &mut self,
        device: &mut (impl Device + ?Sized),
        object: &CodeObject<'a>,
        gpu: &Target<'_>,
        resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<(), DeployError<'a>> {
        let mut image = zeroed(object.image_size())?;
        object.place(gpu, self.va_base(), &mut image, resolve)?;
        self.kernels = kernels(object, self.va_base())?;
        map_all(device, self.map_messages())?;
        Ok(self.upload(device, &image).inspect_err(|_| unmap_all(device, self.map_messages()))?)
    }

    fn upload(&self, device: &mut (impl Device + ?Sized), image: &[u8]) -> Result<()> {
        const ZEROS: &[u8] = &[0; 256];
        for pe in self.shards().iter().map(|copy| copy.pa.pe) {
            for &Pages { mut start, end, .. } in &self.pages {
                while start < end {
                    // Zeros follow the image, so that its last page shows nothing of a past owner.
                    let rest = usize::try_from(start).ok().and_then(|start| image.get(start..));
                    let rest = rest.filter(|rest| !rest.is_empty()).unwrap_or(ZEROS);
                    let wanted = usize::try_from(end - start).ok();
                    let bytes = wanted.and_then(|wanted| rest.get(..wanted)).unwrap_or(rest);
                    device.write(pe, self.va_base() + start, bytes)?;
                    start += bytes.len() as u64;
                }
            }
            device.invalidate_instruction_cache(pe)?;
        }
        Ok(())
    }
}

impl DeviceMemory {
    /// Puts a copy of `object` in the HBM of each PE in `pe_indexes`, all at one virtual address.
    ///
    /// The image is relocated once, in a host buffer of [`CodeObject::image_size`] bytes, with
    /// `resolve` as in [`CodeObject::place`]. Each segment is mapped with its permissions, in
    /// whole pages; a page that segments share allows what any of them does. A failure at any
    /// step gives everything back.
    ///
    /// ```
    /// use kpack_core::code_object::CodeObject;
    /// use kpack_core::device::{DeployError, Device, DeviceMemory};
    /// use kpack_core::target::Target;
    ///
    /// fn list<'a>(
    ///     memory: &mut DeviceMemory,
    ///     device: &mut impl Device,
    ///     gpu: &Target,
    ///     file: &'a [u8],
    /// ) -> Result<(), DeployError<'a>> {
    ///     let code = memory.deploy_code(device, &CodeObject::parse(file)?, gpu, &[0, 1], |_| None)?;
    ///     for kernel in code.kernels() {
    ///         println!("{} is dispatched as {:#x}", kernel.name, kernel.address);
    ///     }
    ///     Ok(memory.release_code(device, code)?)
    /// }
    /// ```
    pub fn deploy_code<'a>(
        &mut self,
        device: &mut (impl Device + ?Sized),
        object: &CodeObject<'a>,
        gpu: &Target<'_>,
        pe_indexes: &[u32],
        resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<CodeHandle, DeployError<'a>> {
        object.check_runs_on(gpu)?;
        let page = power_of_two(device.page_size())?;
        let size = object.image_size().checked_next_multiple_of(page).ok_or(Error::Overflow)?;
        let copy = |&pe_index| ShardSpec { pe_index, offset_bytes: 0, nbytes: size };
        let copies = Placement::Shards(pe_indexes.iter().map(copy).collect());
        let alignment = object.alignment().max(page);
        let region = self.reserve(&Request {
            size,
            va_alignment: alignment,
            pa_alignment: alignment,
            kind: MemoryKind::Hbm,
            shards: &copies.shards(&[size], DType::U8)?,
        })?;
        let mut code = CodeHandle { region, pages: pages(object, page), kernels: Vec::new() };
        if let Err(error) = code.load(device, object, gpu, resolve) {
            self.free(&code.region)?;
            return Err(error);
        }
        Ok(code)
    }

    /// Unmaps a code object and frees its memory. None of its kernels may be running.
    pub fn release_code(
        &mut self,
        device: &mut (impl Device + ?Sized),
        code: CodeHandle,
    ) -> Result<()> {
        self.release(device, &code.region, code.map_messages())
    }
}

/// The segments, rounded to pages. The image's rounded size is known to fit.
fn pages(object: &CodeObject<'_>, page: u64) -> Vec<Pages> {
    let mut runs: Vec<Pages> = Vec::new();
    for segment in object.segments().filter(|segment| segment.size > 0) {
        let (read, write, execute) = (segment.readable, segment.writable, segment.executable);
        let permissions = Permissions { read, write, execute };
        let mut start = segment.address - segment.address % page;
        let end = (segment.address + segment.size).next_multiple_of(page);
        // Segments ascend without overlap, so only the last page so far can be shared.
        if let Some(last) = runs.last_mut().filter(|last| last.end > start) {
            let permissions = permissions.union(last.permissions);
            last.end = start;
            runs.push(Pages { start, end: start + page, permissions });
            start += page;
        }
        if start < end {
            runs.push(Pages { start, end, permissions });
        }
    }
    runs.retain(|run| run.start < run.end);
    runs
}

fn kernels<'a>(object: &CodeObject<'a>, base: u64) -> Result<Vec<DeployedKernel>, DeployError<'a>> {
    let mut kernels = Vec::new();
    for symbol in object.symbols() {
        let symbol = symbol?;
        if let (Some(name), Location::Image(_)) = (symbol.name.strip_suffix(".kd"), symbol.location)
        {
            let descriptor = object.descriptor(symbol.name)?;
            let (address, entry) = (base + descriptor.offset, base + descriptor.entry);
            kernels.push(DeployedKernel { name: name.into(), address, entry, descriptor });
        }
    }
    kernels.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(kernels)
}
