//! How a tensor's bytes are divided among PEs.

use alloc::vec::Vec;

use super::{Error, Result};

/// The type of a tensor's items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DType {
    /// A byte.
    U8,
    /// A half-precision float, also spelled `fp16`.
    F16,
    /// A brain float.
    Bf16,
    /// A 32-bit integer.
    I32,
    /// A single-precision float.
    F32,
    /// A double-precision float.
    F64,
}

impl DType {
    /// The bytes in one item.
    pub fn itemsize(self) -> u64 {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The bytes in a tensor of this shape, which must not be empty.
    pub(super) fn nbytes(self, shape: &[u64]) -> Result<u64> {
        if shape.contains(&0) {
            return Err(Error::ZeroSize);
        }
        let product = shape.iter().try_fold(self.itemsize(), |bytes, n| bytes.checked_mul(*n));
        product.ok_or(Error::Overflow)
    }
}

/// A part of a tensor's virtual range, and the PE that is to hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardSpec {
    /// The PE's index in the [`DeviceMemory`](super::DeviceMemory).
    pub pe_index: u32,
    /// From the tensor's base.
    pub offset_bytes: u64,
    /// The part's size.
    pub nbytes: u64,
}

/// How to divide a tensor. A count means that many PEs, from index 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Equal runs of the last dimension. The virtual range holds shard after shard, each packed.
    ColumnWise(u32),
    /// Equal runs of the first dimension.
    RowWise(u32),
    /// A full copy on each PE, all at one virtual address.
    Replicate(u32),
    /// Parts that tile the row-major bytes in order, or full copies on different PEs.
    Shards(Vec<ShardSpec>),
}

impl Placement {
    /// The shards of a tensor with this shape.
    pub fn shards(&self, shape: &[u64], dtype: DType) -> Result<Vec<ShardSpec>> {
        let total = dtype.nbytes(shape)?;
        let split = |extent: Option<&u64>, pes: u32| {
            let extent = extent.copied().unwrap_or(1);
            if extent.checked_rem(pes.into()) != Some(0) {
                return Err(Error::UnevenSplit { extent, pes });
            }
            equal_shards(pes, total / u64::from(pes), total / u64::from(pes))
        };
        let shards = match self {
            Self::ColumnWise(pes) => split(shape.last(), *pes)?,
            Self::RowWise(pes) => split(shape.first(), *pes)?,
            Self::Replicate(pes) => equal_shards(*pes, total, 0)?,
            Self::Shards(shards) => shards.clone(),
        };
        check_cover(shards.iter().map(|it| (it.pe_index, it.offset_bytes, it.nbytes)), total)?;
        Ok(shards)
    }
}

fn equal_shards(pes: u32, nbytes: u64, stride: u64) -> Result<Vec<ShardSpec>> {
    let mut shards = Vec::new();
    let too_many = Error::HostMemory(u64::from(pes) * size_of::<ShardSpec>() as u64);
    shards.try_reserve_exact(pes as usize).map_err(|_| too_many)?;
    let shard =
        |pe_index| ShardSpec { pe_index, offset_bytes: u64::from(pe_index) * stride, nbytes };
    shards.extend((0..pes).map(shard));
    Ok(shards)
}

/// Fails unless the (PE, offset, size) parts tile `total` bytes, or are copies on different PEs.
pub(super) fn check_cover<Pe: Ord>(
    mut parts: impl Iterator<Item = (Pe, u64, u64)> + Clone,
    total: u64,
) -> Result<()> {
    if parts.clone().all(|(_, offset, size)| offset == 0 && size == total) {
        let mut pes: Vec<Pe> = parts.map(|(pe, ..)| pe).collect();
        let copies = pes.len();
        pes.sort_unstable();
        pes.dedup();
        return match pes.len() {
            0 => Err(Error::Placement("it names no PE")),
            distinct if distinct < copies => Err(Error::Placement("a PE has two copies")),
            _ => Ok(()),
        };
    }
    let end = parts.try_fold(0, |end, (_, offset, size)| {
        offset.checked_add(size).filter(|_| offset == end && size > 0)
    });
    if end == Some(total) { Ok(()) } else { Err(Error::Placement("the shards do not tile it")) }
}
