//! Reading every member once, on many threads, to verify it and decide where it goes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::{InFile, Result, parallel};
use kpack_binary::GpuCode;

use super::Job;
use super::devices::Device;
use super::record::Fingerprint;
use super::source::{Member, Source, copy};

pub(super) enum Role {
    Folder,
    /// It stays in the host wheel as it is, perhaps for this reason.
    Kept(Fingerprint, Option<Reason>),
    Database(Fingerprint, Device),
    /// A fat binary in the overlay root, which can be read at this path.
    Fat(PathBuf),
}

/// Why a binary with GPU code is not split.
#[derive(Clone, Copy)]
pub(super) enum Reason {
    OutsideRoot,
    SplitAlready,
}

/// The role of each member. A wheel's fat binaries are left unpacked in `spool`.
pub(super) fn survey(
    job: &Job<'_>,
    source: &Source,
    spool: &Path,
    threads: usize,
) -> Result<Vec<Role>> {
    let mut roles = Vec::new();
    parallel::map_in_order(
        threads,
        // Members are streamed, so they weigh nothing.
        source.members.iter().map(|member| Ok((member, 0))),
        |(), member| role_of(job, source, member, spool),
        |role: Result<_>| role.map(|role| roles.push(role)),
    )?;
    Ok(roles)
}

fn role_of(job: &Job<'_>, source: &Source, member: &Member, spool: &Path) -> Result<Role> {
    if member.is_folder() {
        return Ok(Role::Folder);
    }
    let in_root = job.in_root(&member.name);
    let target = in_root.and_then(|path| job.handlers.iter().find_map(|it| it.target_of(path)));
    let fingerprint =
        |from: &mut dyn Read| Fingerprint::of(&mut io::sink(), |to| copy(from, member.size, to));
    if let Some(target) = target {
        let device = Device::of(&target).in_file(source.path_of(member))?;
        return Ok(Role::Database(source.read(member, fingerprint)?, device));
    }
    source.read(member, |rest| {
        let mut magic = Vec::new();
        rest.take(4).read_to_end(&mut magic)?;
        let mut whole = magic.chain(rest);
        if magic != b"\x7fELF" && !magic.starts_with(b"MZ") {
            return Ok(Role::Kept(fingerprint(&mut whole)?, None));
        }
        let is_packed = source.zip.is_some();
        let path = if is_packed { spool.join(&member.name) } else { source.path_of(member) };
        if is_packed {
            fs::create_dir_all(path.parent().unwrap_or(spool)).in_file(spool)?;
            copy(whole, member.size, &mut File::create_new(&path).in_file(spool)?)
                .in_file(spool)?;
        }
        let reason = match (kpack_binary::inspect(&Input::open(&path)?), in_root.is_some()) {
            (Ok(Some(GpuCode::Fat(_))), true) => return Ok(Role::Fat(path)),
            (Err(error), true) => return Err(error),
            (Ok(Some(GpuCode::Fat(_))) | Err(_), false) => Some(Reason::OutsideRoot),
            (Ok(Some(GpuCode::Split(_))), _) => Some(Reason::SplitAlready),
            (Ok(None), _) => None,
        };
        let role = Role::Kept(fingerprint(&mut File::open(&path).in_file(&path)?)?, reason);
        if is_packed {
            fs::remove_file(&path).in_file(&path)?;
        }
        Ok(role)
    })
}
