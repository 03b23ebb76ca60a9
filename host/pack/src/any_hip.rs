//! `--any-hip`: which shim binaries are attached to, and where it goes.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{Error, InFile, Refusal, Result};
use kpack_binary::Linkage;
use kpack_binary::shim::{Shim, is_from_shim, path_to_shim};
use kpack_install::note::{NoteKind, Notes};
use kpack_install::{Found, Install, Kind};

use crate::change::access;

/// Even an unoptimized shim is far smaller.
const SHIM_LIMIT: u64 = 256 << 20;
/// A library is executable, and everyone may read it.
pub const SHIM_MODE: u32 = 0o755;

/// The shim that options ask for: a named file, the built-in one, or none.
pub fn choose_shim(any_hip: bool, file: Option<&Path>) -> Result<Option<Shim>> {
    if let Some(file) = file {
        return read_shim(file).map(Some);
    }
    if !any_hip {
        return Ok(None);
    }
    if kpack_shim::BYTES.is_empty() {
        return Err(
            Refusal::NothingToDo.because("this build of kpack has no shim; name one with --shim")
        );
    }
    Shim::parse(Cow::Borrowed(kpack_shim::BYTES)).map(Some)
}

/// The shim in this file.
pub fn read_shim(file: &Path) -> Result<Shim> {
    Shim::parse(Input::open(file)?.read_start(SHIM_LIMIT)?.into()).in_file(file)
}

/// Each shim that has been read, by its real path.
#[derive(Debug, Default)]
pub struct Shims(HashMap<PathBuf, Result<Arc<Shim>>>);

impl Shims {
    /// Why a binary that calls the shim would not start when it is opened by this path.
    pub fn fault(&mut self, binary: &Path, linkage: &Linkage) -> Option<String> {
        let Some(path) = linkage.needed().find_map(path_to_shim) else {
            return Some(
                "it calls the shim, but no longer names it as a library that it needs".into(),
            );
        };
        self.check(&binary.with_file_name(path), linkage).err().map(|error| error.to_string())
    }

    fn check(&mut self, path: &Path, linkage: &Linkage) -> Result<()> {
        let read = || read_shim(path).map(Arc::new);
        let shim = self.0.entry(real_path(path)).or_insert_with(read).clone()?;
        let lacking = linkage.imports().find(|name| is_from_shim(name) && !shim.exports(name));
        let cause = match lacking {
            _ if shim.machine != linkage.machine => "it is for another architecture".into(),
            Some(name) => format!("it is too old to have {name}"),
            None => return Ok(()),
        };
        Err(Error::malformed(cause).in_file(path))
    }
}

/// What keeps the shim from the binaries of an install, whatever they hold.
#[derive(Debug, Default)]
pub struct Obstacles {
    of_all: Option<String>,
    /// By real path, each binary that runs with privileges, and the program that has them.
    privileged: HashMap<PathBuf, PathBuf>,
}

impl Obstacles {
    /// There are none without a shim. `wheel` is the one that the install is.
    pub fn of(install: &Install, shim: Option<&Shim>, wheel: Option<&PathBuf>) -> Self {
        let Some(shim) = shim else { return Self::default() };
        let of_all =
            wheel.and_then(|wheel| broken_tag(&wheel.file_name()?.to_string_lossy(), shim));
        Self { of_all, ..Self::of_privileges(install) }
    }

    /// Those that no shim can avoid.
    pub fn of_privileges(install: &Install) -> Self {
        let mut privileged = HashMap::new();
        let is_privileged = |file: &&Found| {
            let is_program =
                file.kind == Kind::Fat || file.real.with_file_name("").ends_with("bin");
            file.is_set_id || (is_program && file.is_file() && access::has_capabilities(&file.real))
        };
        let programs = install.files.iter().filter(is_privileged);
        let mut pending = Vec::from_iter(programs.map(|program| (&*program.real, program)));
        let mut by_name = HashMap::<_, Vec<_>>::new();
        if pending.is_empty() {
            return Self::default();
        }
        for file in &install.files {
            let name = file.relative.file_name().unwrap_or_default().to_string_lossy();
            by_name.entry(name).or_default().push(install.end_of(file).unwrap_or(&file.real));
        }
        while let Some((binary, program)) = pending.pop() {
            if privileged.insert(binary.to_owned(), install.name_of(&program.path())).is_none()
                && let Ok(Some(linkage)) =
                    Input::open(binary).and_then(|input| Linkage::read(&input))
            {
                let needed = linkage.needed().filter_map(|name| by_name.get(name));
                pending.extend(needed.flatten().map(|&library| (library, program)));
            }
        }
        Self { of_all: None, privileged }
    }

    /// Why a binary would not work with the shim.
    pub fn reason(&self, binary: &Found) -> Option<String> {
        let program = self.privileged.get(&binary.real).map(|program| {
            format!(
                "the program {} runs with privileges, as a set-uid program does, and the dynamic linker then refuses the shim's path",
                program.display()
            )
        });
        program.or_else(|| self.of_all.clone())
    }

    /// Refuses such a binary.
    pub fn check(&self, binary: &Found) -> Result<()> {
        let refusal = |reason| Refusal::Unrewritable.because(reason).in_file(binary.path());
        self.reason(binary).map(refusal).map_or(Ok(()), Err)
    }
}

/// Why the platform tag in a wheel's name would be false with the shim inside, if it would.
pub fn broken_tag(name: &str, shim: &Shim) -> Option<String> {
    let needed = *shim.glibc.as_ref()?.get(1)?;
    if name.contains("musllinux") {
        return Some("the wheel's tag promises musl, and the shim needs glibc".into());
    }
    let promised = name.split("manylinux").skip(1).filter_map(|rest| {
        match rest.split('_').collect::<Vec<_>>()[..] {
            ["", "2", minor, ..] => minor.parse().ok(),
            ["1", ..] => Some(5),
            ["2010", ..] => Some(12),
            _ => Some(17),
        }
    });
    let promised: u32 = promised.min().filter(|&promised| promised < needed)?;
    Some(format!("the wheel's tag promises glibc 2.{promised}, and the shim needs 2.{needed}"))
}

/// Notes if a shim that was built in another way needs a newer glibc than the binaries do.
pub fn note_glibc<'a>(
    binaries: impl Iterator<Item = &'a Path>,
    shim: &Shim,
    notes: &mut Notes,
) -> Result<()> {
    // No ROCm release runs on an older glibc.
    let Some(needed) = shim.glibc.as_ref().filter(|needed| needed[..] > [2, 17][..]) else {
        return Ok(());
    };
    let mut most_demanding = None;
    for path in binaries {
        let glibc = Linkage::read(&Input::open(path)?)?
            .and_then(|linkage| linkage.newest_version("GLIBC_"));
        most_demanding = most_demanding.max(glibc.map(|glibc| (glibc, path)));
    }
    if let Some((own, path)) = most_demanding.filter(|(own, _)| own < needed) {
        let dotted = |version: &[u32]| Vec::from_iter(version.iter().map(u32::to_string)).join(".");
        let caveat = format!(
            "the shim needs glibc {}, and the binaries only {}; for older systems, name a shim that was built on one with --shim",
            dotted(needed),
            dotted(&own)
        );
        notes.add(path, NoteKind::Compatibility, caveat);
    }
    Ok(())
}
