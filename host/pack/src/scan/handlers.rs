//! The databases of ROCm's libraries, known by their paths.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kpack_base::{Error, ErrorKind, Result};
use regex_lite::Regex;

use super::database::{Artifact, Database, Recognizer};
use super::walk::walk;
use crate::targets::TargetId;

/// A target as file names spell it.
const ARCH: &str = r"gfx\d+[a-z]*(?:(?:-\d+)?-generic|-strict)?(?:[-:](?:sramecc|xnack)[+-])*";
/// MIOpen appends a count of compute units, so only a list tells where the processor ends.
const MIOPEN_ARCH: &str = "gfx(?:803|900|906|908|90a|940|941|942|950|1010|1030|1031|1100|1101|1102|1103|1150|1151\
    |1200|1201|1250-strict|1250)";

macro_rules! regex {
    ($($pattern:tt)*) => {{
        static COMPILED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&format!($($pattern)*)).expect("the pattern is valid"));
        &*COMPILED
    }};
}

/// Every target that a file's name spells.
pub(crate) fn targets_in(name: &str) -> Vec<String> {
    regex!("{ARCH}").find_iter(name).map(|found| found.as_str().to_owned()).collect()
}

/// One of the built-in [`Recognizer`]s.
#[derive(Clone, Copy, Debug)]
pub struct Handler {
    name: &'static str,
    /// What the path of a database's folder holds. Other files are databases of their own.
    folders: &'static [&'static str],
    key: fn(path: &str, name: &str) -> Option<String>,
}

const HANDLERS: [Handler; 8] = [
    Handler { name: "rocblas", folders: &["rocblas/library"], key: rocblas },
    Handler { name: "hipblaslt", folders: &["hipblaslt/library"], key: hipblaslt },
    Handler { name: "hipsparselt", folders: &["hipsparselt/library"], key: hipsparselt },
    Handler { name: "aotriton", folders: &["aotriton.images"], key: aotriton },
    Handler { name: "miopen", folders: &["miopen/db"], key: miopen },
    Handler { name: "composablekernel", folders: &[], key: composable_kernel },
    Handler { name: "hipkernelprovider", folders: &ENGINE_FOLDERS, key: hip_kernel_provider },
    Handler { name: "hotswap_cache", folders: &[HOTSWAP_FOLDER], key: hotswap_cache },
];
const ENGINE_FOLDERS: [&str; 2] = ["engines/arch_content", "engines/test_arch_content"];
const HOTSWAP_FOLDER: &str = "share/rocjitsu/translations/gfx1250-b0-a0/v1";

fn captured(regex: &Regex, text: &str) -> Option<String> {
    Some(regex.captures(text)?.iter().flatten().last()?.as_str().to_owned())
}

/// Whether a path leads through `NAME/library`, or `NAME/VERSION/library` as Debian installs it.
fn in_library(path: &str, name: &str) -> bool {
    path.match_indices(name)
        .any(|(start, _)| regex!(r"^(?:/\d[^/]*)?/library").is_match(&path[start + name.len()..]))
}

fn tensile(path: &str, name: &str) -> Option<String> {
    let is_kernel_file =
        [".co", ".hsaco", ".dat", ".dat.zlib"].iter().any(|ending| name.ends_with(ending));
    let in_name = is_kernel_file.then(|| captured(regex!("{ARCH}"), name)).flatten();
    in_name.or_else(|| captured(regex!("/library/({ARCH})/"), path))
}

fn tensile_lite(path: &str, name: &str) -> Option<String> {
    tensile(path, name).or_else(|| path.contains("/library/gfx1250v0/").then(|| "gfx1250".into()))
}

fn rocblas(path: &str, name: &str) -> Option<String> {
    in_library(path, "rocblas").then(|| tensile(path, name))?
}

fn hipblaslt(path: &str, name: &str) -> Option<String> {
    in_library(path, "hipblaslt").then(|| tensile_lite(path, name))?
}

fn hipsparselt(path: &str, name: &str) -> Option<String> {
    in_library(path, "hipsparselt").then(|| tensile_lite(path, name))?
}

fn aotriton(path: &str, _: &str) -> Option<String> {
    const FOLDER: &str = "aotriton.images/amd-";
    let (key, _) = path.contains(FOLDER).then(|| path.split_once(FOLDER))??.1.split_once('/')?;
    match key {
        "gfx11xx" => Some("gfx11".into()),
        "gfx120x" => Some("gfx12_0".into()),
        _ => key.starts_with("gfx").then(|| key.into()),
    }
}

fn miopen(path: &str, name: &str) -> Option<String> {
    if name.contains("MIOpenCK")
        && let Some(target) = captured(regex!(r"^(?:lib)?MIOpenCK\w+_({ARCH})\.(?:so|dll)"), name)
    {
        return Some(target);
    }
    let has_ending = [".kdb", ".model", ".db.txt", ".fdb.txt", ".db"]
        .iter()
        .any(|ending| name.ends_with(ending));
    // On Windows they lie in `bin`, where only their whole name tells them from other files.
    let is_in_bin = || {
        regex!(r"(?:^|/)bin/{MIOPEN_ARCH}[0-9a-f_]*(?:\.(?:HIP|OpenCL)\.fdb\.txt|\.db|\.db\.txt|\.kdb|[^/]*\.k?tn\.model)$").is_match(path)
    };
    (has_ending && (path.contains("miopen/db") || is_in_bin()))
        .then(|| captured(regex!("{MIOPEN_ARCH}"), name))?
}

fn composable_kernel(_: &str, name: &str) -> Option<String> {
    const TARGET: &str = r"(gfx\d+[a-z]?(?:_strict)?)(?:_(?:xnack|sramecc)[p_])*";
    let library =
        || captured(regex!(r"^(?:lib)?device_conv_operations_{TARGET}\.(?:a|lib)$"), name);
    let cmake =
        regex!(r"^composable_kerneldevice_conv_operations_{TARGET}Targets(?:-[a-z]+)?\.cmake$");
    let key = name
        .contains("device_conv_operations_")
        .then(|| library().or_else(|| captured(cmake, name)));
    Some(key??.replace('_', "-"))
}

fn hip_kernel_provider(path: &str, _: &str) -> Option<String> {
    let below = regex!("(?:^|/)engines/(?:test_)?arch_content/(?:[^/]+/)*?({ARCH})/");
    path.contains("arch_content/").then(|| captured(below, path))?
}

fn hotswap_cache(path: &str, _: &str) -> Option<String> {
    let name = path.strip_prefix(HOTSWAP_FOLDER)?;
    regex!(r"^/[0-9a-f]{{64}}\.(?:man|obj)$").is_match(name).then(|| "gfx1250".into())
}

/// With forward slashes on every system.
fn text_of(path: &Path) -> std::borrow::Cow<'_, str> {
    let text = path.to_string_lossy();
    if cfg!(windows) { text.replace('\\', "/").into() } else { text }
}

impl Handler {
    /// All of them, in the order in which they are tried.
    pub fn all() -> impl Iterator<Item = Self> {
        HANDLERS.into_iter()
    }

    /// The one with this name, such as `rocblas`. The error lists the names.
    pub fn named(name: &str) -> Result<Self> {
        Self::all().find(|handler| handler.name.eq_ignore_ascii_case(name.trim())).ok_or_else(
            || {
                let names = HANDLERS.map(|handler| handler.name).join(", ");
                let cause = format!("there is no database handler {name:?}; there are {names}");
                Error::new(ErrorKind::InvalidArgument, cause)
            },
        )
    }

    /// Its name in flags and reports.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The folder of the database that one of its files is in.
    pub(crate) fn folder_of(&self, file: &Path) -> PathBuf {
        let is_own = |folder: &&Path| {
            self.folders.iter().any(|own| {
                text_of(folder).ends_with(own)
                    || (own.ends_with("/library") && folder.ends_with("library"))
            })
        };
        file.ancestors().find(is_own).or(file.parent()).unwrap_or(file).to_owned()
    }

    /// The target that a file serves, if it belongs to this handler. The path starts at the
    /// install prefix.
    ///
    /// ```
    /// let rocblas = kpack_host::scan::Handler::named("rocblas")?;
    /// let file = "lib/rocblas/library/Kernels.so-000-gfx90a-xnack+.hsaco";
    /// assert_eq!(rocblas.target_of(file.as_ref()).unwrap(), "gfx90a-xnack+");
    /// # Ok::<(), kpack_host::Error>(())
    /// ```
    pub fn target_of(&self, relative: &Path) -> Option<String> {
        let path = text_of(relative);
        (self.key)(&path, path.rsplit('/').next()?)
    }
}

/// Whether a GPU reads the files that a database labels so.
pub(crate) fn database_serves(name: &str, label: &TargetId, gpu: &TargetId) -> bool {
    // AOTriton has no images of its own for a strict variant.
    label.serves(gpu) || (name == "aotriton" && label.serves(&gpu.without_strict()))
}

/// The built-in database that claims a file, or the files of a folder, and their target.
pub(crate) fn database_of(relative: &Path, is_folder: bool) -> Option<(Handler, String)> {
    let as_file = if is_folder { relative.join("_") } else { relative.to_owned() };
    if !text_of(&as_file).contains("gfx") {
        return None;
    }
    Handler::all().find_map(|handler| Some((handler, handler.target_of(&as_file)?)))
}

/// Only the target of [`database_of`].
pub(crate) fn database_target(relative: &Path, is_folder: bool) -> Option<String> {
    database_of(relative, is_folder).map(|(_, target)| target)
}

impl Recognizer for Handler {
    fn may_match(&self, relative: &Path, is_folder: bool) -> bool {
        let path = text_of(relative);
        if is_folder {
            self.folders.iter().any(|folder| path.ends_with(folder))
        } else {
            // Every target's name starts so, and few other names hold it.
            path.contains("gfx") && self.target_of(relative).is_some()
        }
    }

    fn recognize(&self, root: &Path, relative: &Path) -> Result<Option<Database>> {
        let artifact = |path: &Path| Some(Artifact::new(path, self.target_of(path)?));
        let place = root.join(relative);
        let mut artifacts = Vec::new();
        if place.is_dir() {
            for listed in walk(&place) {
                let (path, file_type) = listed?;
                artifacts.extend(artifact(&relative.join(path)).filter(|_| file_type.is_file()));
            }
        } else {
            artifacts.extend(artifact(relative));
        }
        Ok((!artifacts.is_empty()).then(|| Database::new(self.name, artifacts)))
    }
}
