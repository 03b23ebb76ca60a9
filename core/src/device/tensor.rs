//! Tensors: deployed first, then mapped, then filled.

use alloc::string::String;
use alloc::vec::Vec;

use super::memory::{Region, Request, map_all};
use super::placement::check_cover;
use super::{
    DType, Device, DeviceMemory, Error, Mapping, MemoryKind, MmuMapMsg, Permissions, Placement,
    Result, Shard, zeroed,
};

/// What a shard's physical address is a multiple of.
const SHARD_ALIGNMENT: u64 = 256;

/// A deployed tensor. Nothing in it can change, so its base cannot be reassigned:
///
/// ```compile_fail,E0070
/// # use kpack_core::device::{DType, TensorHandle};
/// let mut a = TensorHandle::new("A", &[1024, 512], DType::F16, vec![], 0x1_0000_0000).unwrap();
/// a.va_base() = 0x2_0000_0000;
/// ```
#[derive(Debug, PartialEq, Eq)]
#[must_use = "its memory stays taken until `DeviceMemory::release_tensor`"]
pub struct TensorHandle {
    name: String,
    shape: Vec<u64>,
    dtype: DType,
    nbytes: u64,
    /// The bytes that a shard takes from each row, if it is made of columns.
    column_run: Option<u64>,
    region: Region,
}

impl TensorHandle {
    /// Describes a row-major tensor whose memory the caller manages. The shards, if there are
    /// any, tile it in order or are full copies on different PEs.
    pub fn new(
        name: &str,
        shape: &[u64],
        dtype: DType,
        shards: Vec<Shard>,
        va_base: u64,
    ) -> Result<Self> {
        let nbytes = dtype.nbytes(shape)?;
        va_base.checked_add(nbytes).ok_or(Error::Overflow)?;
        if !shards.is_empty() {
            check_cover(shards.iter().map(|it| (it.pa.pe, it.offset_bytes, it.nbytes)), nbytes)?;
        }
        let region = Region { base: va_base, shards };
        Ok(Self { name: name.into(), shape: shape.into(), dtype, nbytes, column_run: None, region })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its dimensions, outermost first.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The type of its items.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The bytes in one item.
    pub fn itemsize(&self) -> u64 {
        self.dtype.itemsize()
    }

    /// The bytes in one copy of it.
    pub fn nbytes(&self) -> u64 {
        self.nbytes
    }

    /// The start of the one virtual range that spans it.
    pub fn va_base(&self) -> u64 {
        self.region.base
    }

    /// The memory behind that range.
    pub fn shards(&self) -> &[Shard] {
        &self.region.shards
    }

    /// What lets each PE that holds a shard reach the whole tensor. Of copies, it gets its own.
    pub fn map_messages(&self) -> impl Iterator<Item = MmuMapMsg> + Clone {
        let mut holders: Vec<&Shard> = self.shards().iter().collect();
        holders.sort_unstable_by_key(|shard| shard.pa.pe);
        holders.dedup_by_key(|shard| shard.pa.pe);
        holders.into_iter().flat_map(move |own| {
            let is_copy = own.nbytes == self.nbytes;
            let seen = if is_copy { core::slice::from_ref(own) } else { self.shards() };
            seen.iter().map(move |shard| {
                let (va, permissions) = (self.va_of(shard), Permissions::READ_WRITE);
                let mapping = Mapping { va, pa: shard.pa, size: shard.nbytes, permissions };
                MmuMapMsg { pe: own.pa.pe, mapping }
            })
        })
    }

    /// Sends all of [`map_messages`](Self::map_messages), or leaves the MMUs as they were.
    pub fn map(&self, device: &mut (impl Device + ?Sized)) -> Result<()> {
        map_all(device, self.map_messages())
    }

    /// Writes row-major `data` to every shard of a mapped tensor.
    pub fn upload(&self, device: &mut (impl Device + ?Sized), data: &[u8]) -> Result<()> {
        let run = self.run_length(data)?;
        for (index, shard) in self.shards().iter().enumerate() {
            let mut packed;
            let bytes = if let Some(run) = run {
                packed = zeroed(shard.nbytes)?;
                let runs = data.chunks_exact(run).skip(index).step_by(self.shards().len());
                packed.chunks_exact_mut(run).zip(runs).for_each(|(to, it)| to.copy_from_slice(it));
                &packed
            } else {
                data.get(span(shard)).ok_or(Error::WrongLength(self.nbytes))?
            };
            device.write(shard.pa.pe, self.va_of(shard), bytes)?;
        }
        Ok(())
    }

    /// Reads a mapped tensor into row-major `data`. Of copies, it reads the first.
    pub fn download(&self, device: &mut (impl Device + ?Sized), data: &mut [u8]) -> Result<()> {
        let run = self.run_length(data)?;
        let is_wanted = |(index, shard): &(usize, &Shard)| *index == 0 || shard.offset_bytes > 0;
        for (index, shard) in self.shards().iter().enumerate().filter(is_wanted) {
            let (pe, va) = (shard.pa.pe, self.va_of(shard));
            if let Some(run) = run {
                let mut packed = zeroed(shard.nbytes)?;
                device.read(pe, va, &mut packed)?;
                let runs = data.chunks_exact_mut(run).skip(index).step_by(self.shards().len());
                runs.zip(packed.chunks_exact(run)).for_each(|(to, it)| to.copy_from_slice(it));
            } else {
                let part = data.get_mut(span(shard)).ok_or(Error::WrongLength(self.nbytes))?;
                device.read(pe, va, part)?;
            }
        }
        Ok(())
    }

    fn va_of(&self, shard: &Shard) -> u64 {
        self.region.base + shard.offset_bytes
    }

    /// Checks the host's buffer. Once it has passed, every offset in the tensor fits a `usize`.
    fn run_length(&self, data: &[u8]) -> Result<Option<usize>> {
        if self.shards().is_empty() {
            Err(Error::Placement("it names no PE"))
        } else if data.len() as u64 != self.nbytes {
            Err(Error::WrongLength(self.nbytes))
        } else {
            Ok(self.column_run.map(|run| run as usize))
        }
    }
}

fn span(shard: &Shard) -> core::ops::Range<usize> {
    shard.offset_bytes as usize..(shard.offset_bytes + shard.nbytes) as usize
}

impl DeviceMemory {
    /// Takes one virtual range for a tensor and HBM for each shard, or nothing. It touches no
    /// MMU: [`TensorHandle::map`] does.
    pub fn deploy_tensor(
        &mut self,
        name: &str,
        shape: &[u64],
        dtype: DType,
        placement: &Placement,
    ) -> Result<TensorHandle> {
        self.deploy_tensor_in(MemoryKind::Hbm, name, shape, dtype, placement)
    }

    /// Like [`deploy_tensor`](Self::deploy_tensor), in any kind of memory.
    pub fn deploy_tensor_in(
        &mut self,
        kind: MemoryKind,
        name: &str,
        shape: &[u64],
        dtype: DType,
        placement: &Placement,
    ) -> Result<TensorHandle> {
        if let Placement::ColumnWise(pes) | Placement::RowWise(pes) | Placement::Replicate(pes) =
            *placement
            && pes as usize > self.allocators().len()
        {
            return Err(Error::NoAllocator(pes - 1));
        }
        let (size, shards) = (dtype.nbytes(shape)?, &placement.shards(shape, dtype)?);
        let column_run = match (placement, shape.last()) {
            (Placement::ColumnWise(pes), Some(n)) => Some(n / u64::from(*pes) * dtype.itemsize()),
            _ => None,
        };
        let (va_alignment, pa_alignment) = (dtype.itemsize(), SHARD_ALIGNMENT);
        let region = self.reserve(&Request { size, va_alignment, pa_alignment, kind, shards })?;
        let (name, shape) = (name.into(), shape.into());
        Ok(TensorHandle { name, shape, dtype, nbytes: size, column_run, region })
    }

    /// Unmaps a tensor, if it was mapped, and frees its memory.
    pub fn release_tensor(
        &mut self,
        device: &mut (impl Device + ?Sized),
        tensor: TensorHandle,
    ) -> Result<()> {
        self.release(device, &tensor.region, tensor.map_messages())
    }
}

/// A tensor that may not have been deployed yet.
#[derive(Debug)]
pub struct Tensor {
    name: String,
    shape: Vec<u64>,
    dtype: DType,
    handle: Option<TensorHandle>,
}

impl Tensor {
    /// A tensor with no memory.
    pub fn new(name: &str, shape: &[u64], dtype: DType) -> Self {
        Self { name: name.into(), shape: shape.into(), dtype, handle: None }
    }

    /// Gives it memory, once.
    pub fn deploy(
        &mut self,
        memory: &mut DeviceMemory,
        placement: &Placement,
    ) -> Result<&TensorHandle> {
        if self.handle.is_some() {
            return Err(Error::Placement("the tensor is already deployed"));
        }
        let handle = memory.deploy_tensor(&self.name, &self.shape, self.dtype, placement)?;
        Ok(self.handle.insert(handle))
    }

    /// Its handle, once deployed.
    pub fn handle(&self) -> Option<&TensorHandle> {
        self.handle.as_ref()
    }

    /// Gives up its handle, for [`DeviceMemory::release_tensor`].
    pub fn take_handle(&mut self) -> Option<TensorHandle> {
        self.handle.take()
    }

    /// Its virtual address, once deployed.
    pub fn va(&self) -> Option<u64> {
        self.handle().map(TensorHandle::va_base)
    }
}
