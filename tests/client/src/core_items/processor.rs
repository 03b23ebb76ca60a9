//! `kpack_core::processor`

use std::fmt::Debug;

use kpack_core::processor::Processor;

use crate::AutoTraits;

implements!(Processor: AutoTraits, Copy, Debug, Eq);

pub fn processor_all() -> impl Iterator<Item = Processor> {
    Processor::all()
}

pub fn processor_by_name(name: &str) -> Option<Processor> {
    Processor::by_name(name)
}

pub fn processor_name(processor: Processor) -> &'static str {
    Processor::name(processor)
}

pub fn processor_is_generic(processor: Processor) -> bool {
    Processor::is_generic(processor)
}

pub fn processor_generic(processor: Processor) -> Option<Processor> {
    Processor::generic(processor)
}
