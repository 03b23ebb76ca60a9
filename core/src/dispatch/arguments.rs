//! Laying out the argument buffer.

use super::{Error, Launch, hidden};
use crate::code_object::Kernel;

/// An iterator may never end, so surplus arguments are counted only this far.
const MAX_SURPLUS: u32 = 1 << 16;

/// Fills `buffer`, which has the kernel's `kernarg_size`. Returns the LDS bytes of a group.
pub(super) fn write<'kernel, 'value>(
    kernel: &Kernel<'kernel>,
    launch: &Launch,
    next_value: &mut dyn FnMut() -> Option<&'value [u8]>,
    buffer: &mut [u8],
) -> Result<u32, Error<'kernel>> {
    buffer.fill(0);
    // Sums of 64 bits that saturate cannot come back under a limit of 32.
    let mut lds = u64::from(kernel.group_size) + u64::from(launch.dynamic_lds);
    let (mut expected, mut given) = (0_u32, 0_u32);
    for argument in kernel.arguments() {
        let slot = buffer
            .get_mut(argument.offset as usize..)
            .and_then(|rest| rest.get_mut(..argument.size as usize))
            .ok_or(Error::Damaged("argument offset"))?;
        if let Some(value) = hidden::value(argument.value_kind, launch)? {
            write_integer(slot, value)?;
            continue;
        }
        let index = expected;
        expected = expected.saturating_add(1);
        // Once the values have run out, the rest are only counted.
        let Some(value) = (given == index).then(&mut *next_value).flatten() else { continue };
        given = expected;
        if value.len() != slot.len() {
            return Err(Error::ArgumentSize { index, expected: argument.size, given: value.len() });
        }
        if argument.value_kind == "dynamic_shared_pointer" {
            let start = align(lds, argument.pointee_alignment)?;
            lds = start.saturating_add(read_integer(value));
            if lds <= launch.lds_limit.into() {
                write_integer(slot, start)?;
            }
        } else {
            slot.iter_mut().zip(value).for_each(|(to, from)| *to = *from);
        }
    }
    while given.checked_sub(expected).is_some_and(|surplus| surplus < MAX_SURPLUS)
        && next_value().is_some()
    {
        given = given.wrapping_add(1);
    }
    if given != expected {
        return Err(Error::ArgumentCount { expected, given });
    }
    let limit = launch.lds_limit;
    u32::try_from(lds).ok().filter(|&lds| lds <= limit).ok_or(Error::LdsTooLarge { limit })
}

fn align(offset: u64, alignment: Option<u32>) -> Result<u64, Error<'static>> {
    // OpenCL's widest type, `long16`, needs this much.
    let alignment = alignment.unwrap_or(128);
    if !alignment.is_power_of_two() {
        return Err(Error::Damaged("pointee alignment"));
    }
    let mask = u64::from(alignment - 1);
    Ok(offset.saturating_add(mask) & !mask)
}

/// Reads little-endian bytes of any length, and saturates.
fn read_integer(bytes: &[u8]) -> u64 {
    let append = |high: u64, &low: &u8| match high >> 56 {
        0 => high << 8 | u64::from(low),
        _ => u64::MAX,
    };
    bytes.iter().rev().fold(0, append)
}

fn write_integer(slot: &mut [u8], mut value: u64) -> Result<(), Error<'static>> {
    for byte in slot {
        *byte = value as u8;
        value >>= 8;
    }
    if value == 0 { Ok(()) } else { Err(Error::Damaged("argument size")) }
}
