//! Which GPUs a code object is for, according to its ELF flags.

use core::fmt;

use crate::processor::Processor;
use crate::target::Target;

/// The processor and features that a code object was built for. It displays as a target ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    flags: u32,
}

impl Identity {
    pub(super) fn new(flags: u32) -> Self {
        Self { flags }
    }

    /// The processor, if this release knows it.
    pub fn processor(self) -> Option<Processor> {
        Processor::by_number(self.flags as u8)
    }

    /// Whether the code needs xnack on or off. `None` if it runs either way, or if the
    /// processor has no modes to choose from: some compilers set the flag for gfx1250 all the same.
    pub fn xnack(self) -> Option<bool> {
        self.feature(8).filter(|_| !self.processor().is_some_and(Processor::has_fixed_xnack))
    }

    /// Whether the code needs sramecc on or off. `None` if it runs either way.
    pub fn sramecc(self) -> Option<bool> {
        self.feature(10)
    }

    /// The version of the generic target, or 0 for a specific processor.
    pub fn generic_version(self) -> u8 {
        (self.flags >> 24) as u8
    }

    /// Whether a GPU can run the code. The GPU must state each feature that the code sets.
    pub fn runs_on(self, gpu: &Target<'_>) -> bool {
        let Some(own) = self.processor() else { return false };
        // Every known GPU has been in its generic target since version 1.
        let covers = |generic: Target<'_>| generic.processor() == own.name();
        let is_covered = self.generic_version() >= 1 && gpu.generic().is_some_and(covers);
        (gpu.processor() == own.name() || is_covered)
            && self.features().all(|needed| gpu.features().any(|stated| stated == needed))
    }

    fn feature(self, shift: u32) -> Option<bool> {
        let setting = self.flags >> shift & 3;
        (setting >= 2).then_some(setting == 3)
    }

    fn features(self) -> impl Iterator<Item = &'static str> {
        let sramecc = self.sramecc().map(|on| if on { "sramecc+" } else { "sramecc-" });
        let xnack = self.xnack().map(|on| if on { "xnack+" } else { "xnack-" });
        [sramecc, xnack].into_iter().flatten()
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.processor() {
            Some(processor) => f.write_str(processor.name())?,
            None => write!(f, "unknown-processor-{:#04x}", self.flags as u8)?,
        }
        self.features().try_for_each(|feature| write!(f, ":{feature}"))
    }
}
