//! Giving a file other bundles, whatever kind of file it is.

use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{InFile, Refusal, Result};

use crate::bundle::{Bundle, NewBundle};
use crate::contents::Contents;
use crate::elf::{self, ObjectFile};
use crate::file_type::{FileType, Kind};
use crate::host_binary::is_for_windows;
use crate::rewrite::{Rewrite, changed};
use crate::{pe, static_library};

/// Plans a file with `new` in place of each of `old`, which are all its bundles.
pub fn plan_rebundle(
    input: &Arc<Input>,
    old: &[Bundle],
    new: &[NewBundle],
    drop_signature: bool,
) -> Result<Rewrite> {
    let in_section = |start: u64| {
        let aligned =
            old.iter().zip(new).map(|(old, new)| new.clone().aligned_like(old.range.start - start));
        Contents::bundles(&Vec::from_iter(aligned))
    };
    match FileType::of(input)? {
        FileType::Fat(fat) if fat.has_wrappers() => {
            let starts: Vec<_> = old.iter().map(|bundle| bundle.range.start).collect();
            fat.plan_replacing(input, &starts, &in_section(fat.section.start), drop_signature)
        }
        FileType::Plain(Kind::Bundle) => Ok(Rewrite::new(in_section(0).pieces, Vec::new())),
        FileType::Plain(Kind::Object) => rebundle_object(input, old, new),
        FileType::Plain(Kind::StaticLibrary) => rebundle_library(input, old, new),
        _ => Err(Refusal::Unrewritable
            .because("it does not give its bundles to HIP, so it may read them itself")),
    }
    .in_file(input.path())
}

fn rebundle_object(input: &Input, old: &[Bundle], new: &[NewBundle]) -> Result<Rewrite> {
    let file = ObjectFile::read(input)?.ok_or_else(changed)?;
    Ok(Rewrite::new(file.rebundle(input, 0, old, new)?, Vec::new()))
}

fn rebundle_library(input: &Arc<Input>, old: &[Bundle], new: &[NewBundle]) -> Result<Rewrite> {
    let members = static_library::members(input)?;
    let mut changes = Vec::new();
    let mut first = 0;
    for (position, member) in members.iter().enumerate() {
        let own = input.window(member.range.clone())?;
        let Some(file) = ObjectFile::read(&own)? else { continue };
        let range = first..first + file.bundles(&own, input, member.range.start)?.len();
        first = range.end;
        let (old, new) = old.get(range.clone()).zip(new.get(range)).ok_or_else(changed)?;
        changes.push((position, file.rebundle(&own, member.range.start, old, new)?));
    }
    static_library::plan_rewrite(input, &members, changes)
}

/// Plans to make a split binary a fat one with no shim. `bundles` has one for each index.
pub fn plan_join(
    input: &Arc<Input>,
    bundles: &[NewBundle],
    drop_signature: bool,
) -> Result<Rewrite> {
    let contents = Contents::bundles(bundles);
    if is_for_windows(input)? {
        return pe::plan_join(input, &contents, drop_signature).in_file(input.path());
    }
    let detached = elf::plan_detach(input).in_file(input.path())?;
    let joined = elf::plan_join(&detached.preview(input), &contents).in_file(input.path())?;
    Ok(detached.then(joined))
}
