//! `kpack_core::kfd`

use std::fmt::{Debug, Display};
use std::ops::Range;

use kpack_core::kfd::{Error, Event, Line, Notice, SYSTEM_MEMORY, UNDEFINED_LOCATION};

use crate::AutoTraits;

implements!(Error: AutoTraits, Copy, Debug, Display, Eq, std::error::Error);

pub fn error_variants(error: Error) {
    match error {
        Error::UnknownEvent(value) => {
            let _: u32 = value;
        }
        Error::Malformed => {}
        _ => {}
    }
}

implements!(Event: AutoTraits, Clone, Debug, Eq);

pub fn event_variants(event: Event) {
    match event {
        Event::MigrateStart { range, from, to, prefetch, preferred, trigger } => {
            let _: Range<u64> = range;
            let _: u32 = from;
            let _: u32 = to;
            let _: u32 = prefetch;
            let _: u32 = preferred;
            let _: u32 = trigger;
        }
        Event::MigrateEnd { range, from, to, trigger, error } => {
            let _: Range<u64> = range;
            let _: u32 = from;
            let _: u32 = to;
            let _: u32 = trigger;
            let _: Option<i32> = error;
        }
        Event::FaultStart { address, gpu, is_write } => {
            let _: u64 = address;
            let _: u32 = gpu;
            let _: bool = is_write;
        }
        Event::FaultEnd { address, gpu, migrated } => {
            let _: u64 = address;
            let _: u32 = gpu;
            let _: bool = migrated;
        }
        Event::QueueEviction { gpu, trigger } => {
            let _: u32 = gpu;
            let _: u32 = trigger;
        }
        Event::QueueRestore { gpu, rescheduled } => {
            let _: u32 = gpu;
            let _: bool = rescheduled;
        }
        Event::Unmap { range, gpu, trigger } => {
            let _: Range<u64> = range;
            let _: u32 = gpu;
            let _: u32 = trigger;
        }
        Event::Dropped { count } => {
            let _: u64 = count;
        }
        _ => {}
    }
}

implements!(Line<'static>: AutoTraits, Clone, Debug, Eq);

pub fn line_variants<'a>(line: Line<'a>) {
    match line {
        Line::Timed { ns, pid, event } => {
            let _: u64 = ns;
            let _: u32 = pid;
            let _: Event = event;
        }
        Line::Notice(value) => {
            let _: Notice<'a> = value;
        }
        _ => {}
    }
}

pub fn line_parse<'a>(line: &'a [u8]) -> Result<Line<'a>, Error> {
    Line::parse(line)
}

implements!(Notice<'static>: AutoTraits, Copy, Debug, Eq);

pub fn notice_variants<'a>(notice: Notice<'a>) {
    match notice {
        Notice::VmFault { pid, task } => {
            let _: u32 = pid;
            let _: &'a [u8] = task;
        }
        Notice::ThermalThrottle { bitmask, counter } => {
            let _: u64 = bitmask;
            let _: u64 = counter;
        }
        Notice::BeforeReset { sequence, cause } => {
            let _: u64 = sequence;
            let _: &'a [u8] = cause;
        }
        Notice::AfterReset { sequence, cause } => {
            let _: u64 = sequence;
            let _: &'a [u8] = cause;
        }
        Notice::ProcessStart { pid, task } => {
            let _: u32 = pid;
            let _: &'a [u8] = task;
        }
        Notice::ProcessEnd { pid, task } => {
            let _: u32 = pid;
            let _: &'a [u8] = task;
        }
        _ => {}
    }
}

const _: u32 = SYSTEM_MEMORY;

const _: u32 = UNDEFINED_LOCATION;
