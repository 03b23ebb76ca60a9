//! Reading every member once, on many threads, to verify it and decide where it goes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::{InFile, Progress, Result, parallel};
use kpack_binary::FileType;
use kpack_install::targets::TargetId;
use kpack_install::wheel::metadata::installed_name;
use kpack_install::wheel::source::{Member, Source, copy};
use kpack_pack::splitting::Settings;
use kpack_pack::splitting::binary::may_pass_over;
use kpack_pack::wheel_file::record::Fingerprint;

use super::devices::Device;
use super::options::WheelOptions;

pub(super) enum Role {
    Folder,
    /// It stays in the host wheel as it is, perhaps for this reason.
    Kept(Fingerprint, Option<Reason>),
    Database(Fingerprint, Device),
    /// A database file for this target, which was not asked for.
    Dropped(TargetId),
    /// A fat binary in the overlay root, which can be read at this path.
    Fat(PathBuf),
}

/// Why a binary with GPU code is not split.
pub(super) enum Reason {
    OutsideRoot,
    SplitAlready,
    /// For this cause, which `keep_going` passes over.
    Unreadable(String),
}

/// The role of each member. A wheel's fat binaries are left unpacked in `spool`.
pub(super) fn survey(
    source: &Source,
    options: &WheelOptions,
    settings: &Settings,
    spool: &Path,
) -> Result<Vec<Role>> {
    let mut roles = Vec::new();
    parallel::map_in_order(
        options.split.threads,
        // Members are streamed, so they count as 0 against the limit on memory.
        source.members.iter().map(|member| Ok((member, 0))),
        |(), member| role_of(source, member, options, settings, spool),
        |role: Result<_>| {
            roles.push(role?);
            options.split.progress.check()
        },
    )?;
    Ok(roles)
}

/// The top-level package that holds every fat binary, with a slash, or else nothing. A folder with
/// no `__init__.py` does not count, because other wheels may share it.
pub(super) fn default_root(source: &Source, roles: &[Role]) -> String {
    let names = || source.members.iter().map(|member| installed_name(&member.name));
    let fat = names().zip(roles).filter(|(_, role)| matches!(role, Role::Fat(_)));
    let mut tops = fat.map(|(name, _)| Some(name?.split_once('/')?.0));
    let Some(top) = tops.next().flatten() else { return String::new() };
    let init = format!("{top}/__init__.py");
    if tops.all(|other| other == Some(top)) && names().any(|name| name == Some(&init)) {
        return format!("{top}/");
    }
    String::new()
}

pub(super) fn fingerprint_of(path: &Path) -> Result<Fingerprint> {
    let file = File::open(path).in_file(path)?;
    Fingerprint::of(&mut io::sink(), &Progress::default(), |to| copy(file, u64::MAX, to))
        .in_file(path)
}

fn role_of(
    source: &Source,
    member: &Member,
    options: &WheelOptions,
    settings: &Settings,
    spool: &Path,
) -> Result<Role> {
    if member.is_folder() {
        return Ok(Role::Folder);
    }
    let in_root = options.in_root(&member.name);
    let database = in_root
        .and_then(|path| options.databases.iter().find_map(|handler| handler.target_of(path)));
    let fingerprint = |from: &mut dyn Read| {
        Fingerprint::of(&mut io::sink(), &options.split.progress, |to| copy(from, member.size, to))
    };
    if let Some(target) = database {
        let label = TargetId::of_label(&target);
        if !settings.selection.includes_database(&label) {
            return Ok(Role::Dropped(label));
        }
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
        let reason = match (FileType::of(&Input::open(&path)?), in_root.is_some()) {
            (Ok(FileType::Fat(_)), true) => return Ok(Role::Fat(path)),
            (Err(error), true) if may_pass_over(&error, settings) => {
                Some(Reason::Unreadable(error.cause().to_owned()))
            }
            (Err(error), true) => return Err(error),
            (Ok(FileType::Fat(_)) | Err(_), false) => Some(Reason::OutsideRoot),
            (Ok(FileType::Split(_)), _) => Some(Reason::SplitAlready),
            (Ok(_), _) => None,
        };
        let role = Role::Kept(fingerprint_of(&path)?, reason);
        if is_packed {
            fs::remove_file(&path).in_file(&path)?;
        }
        Ok(role)
    })
}
