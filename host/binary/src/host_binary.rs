//! What can be done to an executable or shared library, whether it is ELF or PE.

use std::ops::Range;

use kpack_base::input::Input;
use kpack_base::{InFile, Refusal, Result};

use crate::contents::Contents;
use crate::elf;
use crate::findings::Findings;
use crate::pe;
use crate::rewrite::Rewrite;
use crate::shim::Shim;
use crate::split_binary::MARKER_LIMIT;

/// A binary that holds offload bundles.
#[derive(Debug)]
pub struct FatBinary {
    /// The file range of the bundle section.
    pub section: Range<u64>,
    /// That section's index.
    pub(crate) index: usize,
    pub(crate) has_wrappers: bool,
    pub(crate) format: Format,
}

/// The first step of a split by AMD's tools.
#[derive(Debug)]
pub struct UnusedMarker {
    /// The section's contents.
    pub bytes: Vec<u8>,
    /// Renames the section, so that the binary can be split.
    pub retire: Rewrite,
}

#[derive(Debug)]
pub(crate) enum Format {
    Elf(elf::Elf),
    Pe(pe::Pe),
}

impl FatBinary {
    /// Whether it gives its bundles to HIP. A host-only program linked with `-fgpu-rdc` does not.
    pub fn has_wrappers(&self) -> bool {
        self.has_wrappers
    }

    /// A marker that was added as a section, and that no wrapper points at yet.
    pub fn unused_marker(&self, input: &Input) -> Result<Option<UnusedMarker>> {
        let Format::Elf(elf) = &self.format else { return Ok(None) };
        let found = elf.unused_marker(input).in_file(input.path())?;
        Ok(found.map(|(bytes, retire)| UnusedMarker { bytes, retire }))
    }

    /// The longest marker that it can take.
    pub fn marker_room(&self) -> u64 {
        (self.section.end - self.section.start).min(MARKER_LIMIT)
    }

    /// Plans the binary's split form, or refuses. Nothing is written.
    ///
    /// `bundles` holds each bundle's file offset, ascending; a wrapper's index is the position
    /// there of the one it points at.
    pub fn plan_split(
        &self,
        input: &Input,
        bundles: &[u64],
        marker: &[u8],
        drop_signature: bool,
    ) -> Result<Rewrite> {
        let room = self.marker_room();
        if marker.len() as u64 > room {
            let cause = format!("the marker does not fit in {room} bytes; use a shorter name");
            return Err(Refusal::Unrewritable.because(cause).in_file(input.path()));
        }
        self.plan_replacing(input, bundles, &Contents::marker(marker), drop_signature)
    }

    pub(crate) fn plan_replacing(
        &self,
        input: &Input,
        bundles: &[u64],
        contents: &Contents,
        drop_signature: bool,
    ) -> Result<Rewrite> {
        if contents.len > self.section.end - self.section.start {
            return Err(Refusal::Unrewritable
                .because("its bundles would grow")
                .in_file(input.path()));
        }
        match &self.format {
            Format::Elf(elf) => elf.plan_replacing(input, self.index, bundles, contents),
            Format::Pe(pe) => {
                pe.plan_replacing(input, self.index, bundles, contents, drop_signature)
            }
        }
        .in_file(input.path())
    }
}

/// Whether it starts as a Windows binary does.
pub fn is_for_windows(input: &Input) -> Result<bool> {
    Ok(input.read_start(2)? == b"MZ")
}

/// Verifies the structure of an ELF or PE file, with GPU code or without. `None` for other files.
pub fn verify(input: &Input) -> Result<Option<Findings>> {
    if is_for_windows(input)? { pe::verify(input) } else { elf::verify(input) }
        .in_file(input.path())
}

/// Plans to give a split binary another marker, or refuses.
pub fn plan_relink(input: &Input, marker: &[u8], drop_signature: bool) -> Result<Rewrite> {
    let plan = if is_for_windows(input)? {
        pe::plan_relink(input, marker, drop_signature)
    } else {
        elf::plan_relink(input, marker)
    };
    plan.and_then(|plan| plan.ok_or_else(|| Refusal::Unrewritable.because("it has no marker")))
        .in_file(input.path())
}

/// Plans to attach the shim to a binary, or refuses. `path` leads there from its folder.
pub fn plan_attach(input: &Input, shim: &Shim, path: &str, calls: elf::Calls) -> Result<Rewrite> {
    if is_for_windows(input)? {
        let cause = "it is a Windows binary, and there is no shim for Windows; leave out --any-hip";
        return Err(Refusal::Unrewritable.because(cause).in_file(input.path()));
    }
    elf::plan_attach(input, shim, path, calls).in_file(input.path())
}

/// Plans to take the shim from a binary that is not split. For one without it, that changes nothing.
pub fn plan_detach(input: &Input) -> Result<Rewrite> {
    elf::plan_detach(input).in_file(input.path())
}

/// Plans to pin a program's moved header table where old kernels look. `None` if it is there.
pub fn plan_normalize(input: &Input) -> Result<Option<Rewrite>> {
    elf::plan_normalize(input).in_file(input.path())
}
