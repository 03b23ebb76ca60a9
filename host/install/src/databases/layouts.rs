//! The databases of ROCm's libraries, known by their layouts in whole path components.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kpack_base::{Error, ErrorKind, Result};
use regex_lite::Regex;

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
pub fn targets_in(name: &str) -> Vec<String> {
    regex!("{ARCH}").find_iter(name).map(|found| found.as_str().to_owned()).collect()
}

/// One of the built-in kinds of database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Handler {
    /// rocBLAS's Tensile library.
    Rocblas,
    /// hipBLASLt's Tensile library.
    Hipblaslt,
    /// hipSPARSELt's Tensile library.
    Hipsparselt,
    /// AOTriton's kernel images.
    Aotriton,
    /// MIOpen's kernels and tuning data.
    Miopen,
    /// Composable Kernel's static libraries for one GPU.
    ComposableKernel,
    /// The kernels of hipDNN's engines.
    HipKernelProvider,
    /// rocjitsu's translations for gfx1250.
    HotswapCache,
    /// rocFFT's cache of kernels for one GPU.
    Rocfft,
}

/// Each handler in the order in which they are tried, its name, and its library's.
const HANDLERS: [(Handler, &str, Option<&str>); 9] = [
    (Handler::Rocblas, "rocblas", Some("rocblas")),
    (Handler::Hipblaslt, "hipblaslt", Some("hipblaslt")),
    (Handler::Hipsparselt, "hipsparselt", Some("hipsparselt")),
    (Handler::Aotriton, "aotriton", Some("aotriton_v2")),
    (Handler::Miopen, "miopen", Some("MIOpen")),
    (Handler::ComposableKernel, "composablekernel", None),
    (Handler::HipKernelProvider, "hipkernelprovider", None),
    (Handler::HotswapCache, "hotswap_cache", None),
    (Handler::Rocfft, "rocfft", Some("rocfft")),
];

/// How a path fits a layout.
struct Fit {
    label: String,
    /// How many of the path's folders lead to the database's own, if it has one.
    depth: Option<usize>,
}

fn captured(regex: &Regex, text: &str) -> Option<String> {
    Some(regex.captures(text)?.iter().flatten().last()?.as_str().to_owned())
}

/// `LIBRARY/library` or `LIBRARY/VERSION/library`, with perhaps a folder for each GPU.
/// Gives the position of `library` among the folders, and the target of the one below it.
fn tensile_folder(library: &str, folders: &[&str]) -> Option<(usize, Option<String>)> {
    let at = folders.iter().rposition(|folder| *folder == "library")?;
    match folders[..at] {
        [.., own] if own == library => {}
        [.., own, version] if own == library && regex!(r"^\d[\d.]*$").is_match(version) => {}
        _ => return None,
    }
    let of_folder = match folders[at + 1..] {
        [] => None,
        ["gfx1250v0"] => (library != "rocblas").then(|| "gfx1250".to_owned()),
        [folder] => Some(captured(regex!("^{ARCH}$"), folder)?),
        _ => return None,
    };
    Some((at, of_folder))
}

fn tensile(library: &str, folders: &[&str], name: &str) -> Option<Fit> {
    let (at, of_folder) = tensile_folder(library, folders)?;
    let is_kernel_file = regex!(r"\.(?:co|hsaco|dat|dat\.zlib)$").is_match(name);
    let of_name = captured(regex!("{ARCH}"), name).filter(|_| is_kernel_file);
    Some(Fit { label: of_name.or(of_folder)?, depth: Some(at + 1) })
}

fn aotriton(folders: &[&str]) -> Option<Fit> {
    let at = folders.iter().rposition(|folder| *folder == "aotriton.images")?;
    let label = match folders.get(at + 1)?.strip_prefix("amd-")? {
        "gfx11xx" => "gfx11",
        "gfx120x" => "gfx12_0",
        label => regex!("^{ARCH}$").is_match(label).then_some(label)?,
    };
    Some(Fit { label: label.to_owned(), depth: Some(at + 1) })
}

fn miopen(folders: &[&str], name: &str) -> Option<Fit> {
    if let Some(label) = captured(regex!(r"^(?:lib)?MIOpenCK\w+_({ARCH})\.(?:so[.\d]*|dll)$"), name)
    {
        return Some(Fit { label, depth: None });
    }
    let depth = match folders {
        [.., "miopen", "db"] => Some(folders.len()),
        // On Windows, MIOpen's databases lie beside its DLL.
        [.., "bin"] => None,
        _ => return None,
    };
    let file = regex!(
        r"^({MIOPEN_ARCH})[0-9a-f_]*(?:\.(?:HIP|OpenCL)\.fdb\.txt|\.db|\.db\.txt|\.kdb|.*\.k?tn\.model)$"
    );
    Some(Fit { label: captured(file, name)?, depth })
}

fn composable_kernel(name: &str) -> Option<Fit> {
    const TARGET: &str = r"(gfx\d+[a-z]?(?:_strict)?)(?:_(?:xnack|sramecc)[p_])*";
    let library = regex!(r"^(?:lib)?device_conv_operations_{TARGET}\.(?:a|lib)$");
    let cmake =
        regex!(r"^composable_kerneldevice_conv_operations_{TARGET}Targets(?:-[a-z]+)?\.cmake$");
    let label = captured(library, name).or_else(|| captured(cmake, name))?;
    Some(Fit { label: label.replace('_', "-"), depth: None })
}

fn hip_kernel_provider(folders: &[&str]) -> Option<Fit> {
    let is_home = |pair: &[&str]| matches!(pair, ["engines", "arch_content" | "test_arch_content"]);
    let depth = folders.windows(2).rposition(is_home)? + 2;
    let label = folders[depth..].iter().find_map(|folder| captured(regex!("^{ARCH}$"), folder))?;
    Some(Fit { label, depth: Some(depth) })
}

fn hotswap_cache(folders: &[&str], name: &str) -> Option<Fit> {
    let is_entry = folders.ends_with(&["share", "rocjitsu", "translations", "gfx1250-b0-a0", "v1"])
        && regex!(r"^[0-9a-f]{{64}}\.(?:man|obj)$").is_match(name);
    is_entry.then(|| Fit { label: "gfx1250".into(), depth: Some(folders.len()) })
}

impl Handler {
    /// All of them, in the order in which they are tried.
    pub fn all() -> impl Iterator<Item = Self> {
        HANDLERS.into_iter().map(|(handler, ..)| handler)
    }

    /// The one with this name, such as `rocblas`. The error lists the names.
    pub fn named(name: &str) -> Result<Self> {
        let named = Self::all().find(|handler| handler.name().eq_ignore_ascii_case(name.trim()));
        named.ok_or_else(|| {
            let names = HANDLERS.map(|(_, name, _)| name).join(", ");
            let cause = format!("there is no database handler {name:?}; there are {names}");
            Error::new(ErrorKind::InvalidArgument, cause)
        })
    }

    /// Its name in flags and reports.
    pub fn name(self) -> &'static str {
        HANDLERS[self as usize].1
    }

    /// The variable that has its library read the database from another folder.
    pub fn path_variable(self) -> Option<&'static str> {
        match self {
            Self::Rocblas => Some("ROCBLAS_TENSILE_LIBPATH"),
            Self::Hipblaslt => Some("HIPBLASLT_TENSILE_LIBPATH"),
            Self::Hipsparselt => Some("HIPSPARSELT_TENSILE_LIBPATH"),
            _ => None,
        }
    }

    /// Whether Tensile wrote it.
    pub fn is_tensile(self) -> bool {
        matches!(self, Self::Rocblas | Self::Hipblaslt | Self::Hipsparselt)
    }

    /// For a file that all GPUs of a Tensile database share: its handler, and how many steps up the
    /// database's folder is.
    pub(crate) fn of_shared_file(real: &Path) -> Option<(Self, usize)> {
        real.parent().filter(|folder| folder.ends_with("library"))?;
        let folders = Vec::from_iter(real.parent()?.iter().map(|part| part.to_string_lossy()));
        let folders = Vec::from_iter(folders.iter().map(|part| &**part));
        Self::all().filter(|handler| handler.is_tensile()).find_map(|handler| {
            let (at, _) =
                tensile_folder(handler.name(), &folders).filter(|_| handler.owns(real))?;
            Some((handler, folders.len() - at))
        })
    }

    /// The name of the library that reads it, without `lib` and an ending.
    pub(crate) fn library(self) -> Option<&'static str> {
        HANDLERS[self as usize].2
    }

    /// The target whose package a file belongs in, by the rules of AMD's packaging tools. The path
    /// starts at the install prefix.
    ///
    /// ```
    /// let rocblas = kpack_host::scan::Handler::named("rocblas")?;
    /// let file = "lib/rocblas/library/Kernels.so-000-gfx90a-xnack+.hsaco";
    /// assert_eq!(rocblas.target_of(file.as_ref()).unwrap(), "gfx90a-xnack+");
    /// # Ok::<(), kpack_host::Error>(())
    /// ```
    pub fn target_of(self, relative: &Path) -> Option<String> {
        let is_at_prefix = self != Self::HotswapCache || relative.starts_with("share");
        self.fit(relative, false).filter(|_| is_at_prefix).map(|fit| fit.label)
    }

    fn fit(self, path: &Path, is_folder: bool) -> Option<Fit> {
        let parts = Vec::from_iter(path.iter().map(|part| part.to_string_lossy()));
        let mut folders = Vec::from_iter(parts.iter().map(|part| &**part));
        let name = if is_folder { "" } else { folders.pop()? };
        match self {
            Self::Rocblas | Self::Hipblaslt | Self::Hipsparselt => {
                tensile(self.name(), &folders, name)
            }
            Self::Aotriton => aotriton(&folders),
            Self::Miopen => miopen(&folders, name),
            Self::ComposableKernel => composable_kernel(name),
            Self::HipKernelProvider => hip_kernel_provider(&folders),
            Self::HotswapCache => hotswap_cache(&folders, name),
            Self::Rocfft => {
                let label = captured(regex!(r"^rocfft_kernel_cache_({ARCH})\.db$"), name)?;
                Some(Fit { label, depth: None })
            }
        }
    }

    /// Whether a file that fits is certainly the library's own. Moving a stranger's file to a GPU's
    /// package does no harm, but deleting it does.
    fn owns(self, real: &Path) -> bool {
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        match self {
            Self::Rocblas | Self::Hipblaslt | Self::Hipsparselt => regex!(
                r"^(?:(?:Tensile(?:Lite)?Library|Kernels\.so|extop|hipblaslt[A-Z][A-Za-z]*)(?:[-_].*{ARCH}(?:_Mapping)?|[-_]\w*(?:fallback|Mapping))?\.(?:co|hsaco|dat|dat\.zlib)|TensileManifest\.txt)$"
            )
            .is_match(&name),
            Self::Miopen if name.starts_with("gfx") => {
                real.with_file_name("").ends_with("db") || real.with_file_name("MIOpen.dll").exists()
            }
            Self::ComposableKernel => {
                let folder = real.with_file_name("");
                ["lib", "lib64", "cmake", "composable_kernel"].iter().any(|own| folder.ends_with(own))
            }
            _ => true,
        }
    }
}

/// The place of a file, a link or a GPU's folder in a database.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DatabaseFile {
    /// The kind of database.
    pub handler: Handler,
    /// The database's folder.
    pub folder: PathBuf,
    /// Whether that folder is for the database alone.
    pub has_own_folder: bool,
    /// Its target as the database spells it.
    pub label: String,
    /// Its target.
    pub target: TargetId,
}

impl DatabaseFile {
    /// Goes by the real path, since the tree may itself be a database's folder or lie in one.
    pub fn of(root: &Path, relative: &Path, real: &Path, is_folder: bool) -> Option<Self> {
        // A quick filter: every target's name starts with this, and few other names contain it.
        real.as_os_str().as_encoded_bytes().windows(3).find(|letters| letters == b"gfx")?;
        let (handler, fit) = Handler::all().find_map(|handler| {
            Some((
                handler,
                handler.fit(real, is_folder).filter(|_| is_folder || handler.owns(real))?,
            ))
        })?;
        let steps_up = fit.depth.map_or(1, |depth| real.iter().count() - depth);
        let folder = relative.ancestors().nth(steps_up).filter(|folder| *folder != "");
        Some(Self {
            handler,
            folder: folder.map_or_else(|| root.to_owned(), |folder| root.join(folder)),
            has_own_folder: fit.depth.is_some(),
            target: TargetId::of_label(&fit.label),
            label: fit.label,
        })
    }
}
