//! The lines that the amdkfd driver writes about page faults, migrations and queues.
//!
//! ```
//! use kpack_core::kfd::{Event, Line};
//!
//! let Ok(Line::Timed { ns, pid, event }) = Line::parse(b"7 4050 -156 @7fa608127(ad5c) R") else { panic!() };
//! assert_eq!((ns, pid), (4050, 156));
//! assert_eq!(event, Event::FaultStart { address: 0x7fa6_0812_7000, gpu: 0xad5c, is_write: false });
//! ```

use core::ops::Range;

use nom::bytes::complete::take;
use nom::character::complete::{char, i32};
use nom::combinator::opt;
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};

/// The driver counts in pages of this size.
const PAGE_SIZE: u64 = 4096;
/// The ID of system memory. Any other is a GPU's `gpu_id`.
pub const SYSTEM_MEMORY: u32 = 0;
/// The ID of a location that is not set.
pub const UNDEFINED_LOCATION: u32 = u32::MAX;

/// One line, without its newline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Line<'a> {
    /// Something that happened to a process's memory or queues.
    Timed {
        /// When, on `CLOCK_BOOTTIME`.
        ns: u64,
        /// To which process.
        pid: u32,
        /// What.
        event: Event,
    },
    /// Something about a GPU or a process, which the driver gives no time.
    Notice(Notice<'a>),
}

/// What a [`Line::Timed`] reports. Addresses are in bytes, and triggers are the driver's numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named as the driver names them")]
pub enum Event {
    /// Pages start to move.
    MigrateStart {
        range: Range<u64>,
        from: u32,
        to: u32,
        prefetch: u32,
        preferred: u32,
        trigger: u32,
    },
    /// They have moved, or failed to. Drivers before Linux 6.13 state no error.
    MigrateEnd { range: Range<u64>, from: u32, to: u32, trigger: u32, error: Option<i32> },
    /// A GPU touched a page that it has not mapped.
    FaultStart { address: u64, gpu: u32, is_write: bool },
    /// The page was migrated, or else its mapping updated.
    FaultEnd { address: u64, gpu: u32, migrated: bool },
    /// The process's queues stop.
    QueueEviction { gpu: u32, trigger: u32 },
    /// They run again, unless the restore was only rescheduled.
    QueueRestore { gpu: u32, rescheduled: bool },
    /// A GPU loses its mapping of some pages.
    Unmap { range: Range<u64>, gpu: u32, trigger: u32 },
    /// The driver had no room for this many events.
    Dropped { count: u64 },
}

/// What a [`Line::Notice`] reports. A task's name is any bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named as the driver names them")]
pub enum Notice<'a> {
    /// A process touched memory that it may not.
    VmFault { pid: u32, task: &'a [u8] },
    /// The GPU slowed down to cool.
    ThermalThrottle { bitmask: u64, counter: u64 },
    /// The GPU is about to be reset.
    BeforeReset { sequence: u64, cause: &'a [u8] },
    /// It has been.
    AfterReset { sequence: u64, cause: &'a [u8] },
    /// A process opened the driver.
    ProcessStart { pid: u32, task: &'a [u8] },
    /// It has ended.
    ProcessEnd { pid: u32, task: &'a [u8] },
}

/// Why a line gave no [`Line`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The event's number is newer than this release.
    #[error("unknown event {0:#x}")]
    UnknownEvent(u32),
    /// The line is not as the driver writes that event.
    #[error("malformed line")]
    Malformed,
}

type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

const MISMATCH: nom::Err<()> = nom::Err::Error(());

#[inline]
fn number<const RADIX: u32, T: TryFrom<u64>>(input: &[u8]) -> Parsed<'_, T> {
    let (mut rest, mut value) = (input, 0_u64);
    while let Some((&byte, after)) = rest.split_first()
        && let Some(digit) = char::from(byte).to_digit(RADIX)
    {
        let shifted = value.checked_mul(RADIX.into());
        value = shifted.and_then(|it| it.checked_add(digit.into())).ok_or(MISMATCH)?;
        rest = after;
    }
    let value = T::try_from(value).ok().filter(|_| rest.len() < input.len());
    Ok((rest, value.ok_or(MISMATCH)?))
}

fn hex<T: TryFrom<u64>>(input: &[u8]) -> Parsed<'_, T> {
    number::<16, T>(input)
}

fn decimal<T: TryFrom<u64>>(input: &[u8]) -> Parsed<'_, T> {
    number::<10, T>(input)
}

/// A field after a space.
fn field<'a, T>(
    value: impl Parser<&'a [u8], Output = T, Error = ()>,
) -> impl Parser<&'a [u8], Output = T, Error = ()> {
    preceded(char(' '), value)
}

/// ` @page(value)`, with the page as an address.
fn page_and<T: TryFrom<u64>>(input: &[u8]) -> Parsed<'_, (u64, T)> {
    let page = preceded(char('@'), hex).map_opt(|page: u64| page.checked_mul(PAGE_SIZE));
    field((page, delimited(char('('), hex, char(')')))).parse(input)
}

fn range(input: &[u8]) -> Parsed<'_, Range<u64>> {
    let bytes =
        |(start, pages): (u64, u64)| Some(start..start.checked_add(pages.checked_mul(PAGE_SIZE)?)?);
    page_and.map_opt(bytes).parse(input)
}

fn route(input: &[u8]) -> Parsed<'_, (u32, u32)> {
    field((hex, preceded((char('-'), char('>')), hex))).parse(input)
}

/// One of two letters after a space: true for the first.
fn choice<'a>(yes: u8, no: u8) -> impl Parser<&'a [u8], Output = bool, Error = ()> {
    field(take(1_usize))
        .map_opt(move |it: &[u8]| (it == [yes] || it == [no]).then_some(it == [yes]))
}

fn event(number: u32, input: &[u8]) -> Parsed<'_, Event> {
    match number {
        5 => (range, route, field(hex), preceded(char(':'), hex), field(decimal))
            .map(|(range, (from, to), prefetch, preferred, trigger)| Event::MigrateStart {
                range,
                from,
                to,
                prefetch,
                preferred,
                trigger,
            })
            .parse(input),
        6 => (range, route, field(decimal), opt(field(i32)))
            .map(|(range, (from, to), trigger, error)| Event::MigrateEnd {
                range,
                from,
                to,
                trigger,
                error,
            })
            .parse(input),
        7 => (page_and, choice(b'W', b'R'))
            .map(|((address, gpu), is_write)| Event::FaultStart { address, gpu, is_write })
            .parse(input),
        8 => (page_and, choice(b'M', b'U'))
            .map(|((address, gpu), migrated)| Event::FaultEnd { address, gpu, migrated })
            .parse(input),
        9 => (field(hex), field(decimal))
            .map(|(gpu, trigger)| Event::QueueEviction { gpu, trigger })
            .parse(input),
        // By driver, a real restore has the digit 0, a NUL byte (trimmed by now) or no flag.
        0xa => (field(hex), opt(choice(b'R', b'0')))
            .map(|(gpu, flag)| Event::QueueRestore { gpu, rescheduled: flag == Some(true) })
            .parse(input),
        0xb => (range, field(hex), field(decimal))
            .map(|(range, gpu, trigger)| Event::Unmap { range, gpu, trigger })
            .parse(input),
        _ => field(decimal).map(|count| Event::Dropped { count }).parse(input),
    }
}

/// What follows a separator, which may be missing with the rest.
fn text_after<'a>(separator: u8) -> impl Fn(&'a [u8]) -> Parsed<'a, &'a [u8]> {
    move |input| match input.split_first() {
        Some((&first, _)) if first != separator => Err(MISMATCH),
        first => Ok((&[], first.map_or(input, |(_, text)| text))),
    }
}

fn notice(number: u32, input: &[u8]) -> Parsed<'_, Notice<'_>> {
    let (mut reset, mut process) = (field((hex, text_after(b' '))), field((hex, text_after(b' '))));
    match number {
        1 => field((hex, text_after(b':')))
            .map(|(pid, task)| Notice::VmFault { pid, task })
            .parse(input),
        2 => field((hex, preceded(char(':'), hex)))
            .map(|(bitmask, counter)| Notice::ThermalThrottle { bitmask, counter })
            .parse(input),
        3 | 4 => reset.parse(input).map(|(rest, (sequence, cause))| match number {
            3 => (rest, Notice::BeforeReset { sequence, cause }),
            _ => (rest, Notice::AfterReset { sequence, cause }),
        }),
        _ => process.parse(input).map(|(rest, (pid, task))| match number {
            0xc => (rest, Notice::ProcessStart { pid, task }),
            _ => (rest, Notice::ProcessEnd { pid, task }),
        }),
    }
}

fn timed(number: u32, input: &[u8]) -> Parsed<'_, Line<'_>> {
    // The driver's times are signed.
    let (input, (ns, pid)) =
        (field(decimal::<i64>), field(preceded(char('-'), decimal))).parse(input)?;
    let (rest, event) = event(number, input)?;
    Ok((rest, Line::Timed { ns: ns.cast_unsigned(), pid, event }))
}

impl<'a> Line<'a> {
    /// Parses one line of any driver since Linux 6.1. White space and NUL at its end are ignored.
    pub fn parse(mut line: &'a [u8]) -> Result<Self, Error> {
        while let [rest @ .., b' ' | b'\t' | b'\r' | b'\n' | 0] = line {
            line = rest;
        }
        let (payload, number) = hex(line).map_err(|_| Error::Malformed)?;
        let parsed = match number {
            5..=0xb | 0xe => timed(number, payload),
            1..=4 | 0xc | 0xd => notice(number, payload).map(|(rest, it)| (rest, Self::Notice(it))),
            _ if payload.starts_with(b" ") => return Err(Error::UnknownEvent(number)),
            _ => Err(MISMATCH),
        };
        match parsed {
            Ok(([], line)) => Ok(line),
            _ => Err(Error::Malformed),
        }
    }
}
