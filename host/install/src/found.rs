//! One file, folder or link of an install.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use kpack_base::input::{Input, check_object_size};
use kpack_base::sys::{self, FileId, FileVersion};
use kpack_base::{Error, InFile, Refusal, Result};
use kpack_binary::FileType;
pub use kpack_binary::Kind;
use kpack_binary::bundle::Bundle;
use kpack_core::code_object::CodeObject;
use kpack_load::Archive;
use kpack_load::packed_file::PackedFile;

use crate::databases::{DatabaseFile, Handler};

/// The kind of a code object that names no GPU which this release can read.
pub(crate) const UNKNOWN_CODE: Kind =
    Kind::Unexamined("a code object that is damaged, not linked, or of an unknown version or GPU");

const RUNTIMES: [&str; 3] = ["libhsa-runtime64", "libamdhip64", "libamd_comgr"];
const ROCFFT_CACHE: &str = "rocfft_kernel_cache.db";

/// One thing in a tree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Found {
    /// The folder that was walked, or the folder of the one file that was named.
    pub root: Arc<Path>,
    /// The path under the root.
    pub relative: PathBuf,
    /// What it is.
    pub kind: Kind,
    /// Its absolute path, with no link among the folders.
    pub real: PathBuf,
    /// The size of a file, and 0 for anything else.
    pub len: u64,
    /// What its hard links share, if it has any.
    pub shared_id: Option<FileId>,
    /// Whether it is an ELF or PE file for the host.
    pub is_binary: bool,
    /// Whether it is a file that runs as its owner or group.
    pub is_set_id: bool,
    /// The state in which a file was read.
    pub version: Option<FileVersion>,
    /// Its place in a kernel database.
    pub database: Option<DatabaseFile>,
    /// Why it could not be read.
    pub damage: Option<Error>,
    bundles: OnceLock<Result<Vec<Bundle>>>,
    targets: OnceLock<Result<BTreeMap<String, u64>>>,
}

impl Found {
    /// Something that has not been read.
    pub fn new(root: Arc<Path>, relative: PathBuf, kind: Kind) -> Self {
        Self {
            real: root.join(&relative),
            root,
            relative,
            kind,
            len: 0,
            shared_id: None,
            is_binary: false,
            is_set_id: false,
            version: None,
            database: None,
            damage: None,
            bundles: OnceLock::new(),
            targets: OnceLock::new(),
        }
    }

    /// One regular file, which need not be in any install.
    pub(crate) fn at(real: &Path) -> Result<Self> {
        let (folder, name) = (real.parent().unwrap_or(real), real.file_name().unwrap_or_default());
        let mut file = Self::new(folder.into(), name.into(), Kind::Other);
        file.classify(false).map(|()| file)
    }

    /// Decides the kind of a regular file. Only if `is_thorough` does it read more than headers.
    pub(crate) fn classify(&mut self, is_thorough: bool) -> Result<()> {
        let input = Input::open(&self.path())?;
        self.len = input.len();
        self.is_set_id = sys::is_set_id(input.metadata());
        self.version = Some(FileVersion::of(input.metadata()));
        self.shared_id = sys::shared_file_id(input.metadata());
        let is_thorough = is_thorough && self.database.is_none();
        let name = self.real.file_name().unwrap_or_default().to_string_lossy();
        let file_type = FileType::of(&input)?;
        self.is_binary = !matches!(file_type, FileType::Plain(_));
        self.kind = match file_type {
            FileType::Fat(_) => Kind::Fat,
            FileType::Split(_) => Kind::Split,
            // The runtimes embed their own kernels in every install, so a note on them would be noise.
            FileType::OtherBinary if RUNTIMES.iter().any(|runtime| name.starts_with(runtime)) => {
                Kind::Other
            }
            FileType::Plain(Kind::Other) if name == ROCFFT_CACHE => {
                Kind::Unexamined("rocFFT's cache of kernels for all GPUs, which only saves it time")
            }
            FileType::Plain(kind) => kind,
            FileType::OtherBinary if is_thorough && kpack_binary::embeds_code_object(&input)? => {
                Kind::Unexamined("a binary that holds a code object as plain data")
            }
            FileType::OtherBinary => Kind::Other,
        };
        if is_thorough && self.kind == Kind::CodeObject && self.targets()?.is_empty() {
            self.kind = UNKNOWN_CODE;
        }
        Ok(())
    }

    /// The root and the relative path, joined.
    pub fn path(&self) -> PathBuf {
        self.root.join(&self.relative)
    }

    /// Whether it is a symbolic link.
    pub fn is_link(&self) -> bool {
        matches!(self.kind, Kind::Symlink(_))
    }

    /// Whether it is a regular file.
    pub fn is_file(&self) -> bool {
        !matches!(self.kind, Kind::Directory | Kind::Symlink(_) | Kind::Special)
    }

    /// Whether its last name ends with this extension.
    pub fn has_extension(&self, extension: &str) -> bool {
        self.relative.extension().is_some_and(|own| own == extension)
    }

    /// Whether it holds offload bundles.
    pub fn has_bundles(&self) -> bool {
        matches!(self.kind, Kind::Fat | Kind::Bundle | Kind::Object | Kind::StaticLibrary)
    }

    /// Whether it is of a kind that slimming may change or delete.
    pub fn is_gpu_file(&self) -> bool {
        self.has_bundles()
            || self.database.is_some()
            || matches!(self.kind, Kind::Split | Kind::Archive | Kind::PackedFile)
    }

    /// Whether slimming may rewrite it, which packing a database also does to its shared tables and
    /// to the library that reads it.
    pub fn may_be_changed(&self) -> bool {
        self.is_gpu_file()
            || self.shared_in().is_some()
            || (self.is_binary && Handler::all().any(|handler| handler.may_be_read_by(self)))
    }

    /// Whether it is named as a shared library is.
    pub fn is_named_as_library(&self) -> bool {
        self.relative.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"))
    }

    /// Whether it is a database's file in packed form.
    pub fn is_packed_file(&self) -> bool {
        self.kind == Kind::PackedFile
    }

    /// Opens it, if it is one.
    pub fn packed_file(&self) -> Result<Option<PackedFile>> {
        self.is_packed_file().then(|| PackedFile::open(Input::open(&self.path())?)).transpose()
    }

    /// Its bytes as its library reads them, with a compressed bundle in its plain form. That
    /// bundle's version comes with them.
    pub fn decode(&self) -> Result<(Vec<u8>, Option<u16>)> {
        if let Some(packed) = self.packed_file()? {
            return Ok((packed.read()?, packed.bundle_version()));
        }
        let input = Arc::new(Input::open(&self.path())?);
        check_object_size(input.len()).in_file(input.path())?;
        let bundles = if self.kind == Kind::Bundle { self.bundles()? } else { &[] };
        match bundles.first().filter(|first| first.compression_version().is_some()) {
            Some(first) => Ok((first.decompress(&input)?, first.compression_version())),
            None => Ok((input.read(0..input.len())?, None)),
        }
    }

    /// Its length once it is unpacked, and its bundles decompressed, as far as that can be read.
    pub fn decoded_len(&self) -> u64 {
        let bundles = if self.kind == Kind::Bundle { self.bundles().unwrap_or(&[]) } else { &[] };
        let payloads = bundles.iter().flat_map(|bundle| &bundle.payloads);
        let code = payloads.fold(0, |sum, payload| payload.size().saturating_add(sum));
        self.packed_file().ok().flatten().map_or(self.len.max(code), |packed| packed.size)
    }

    /// The Tensile database, and its folder, of which it is a file that all GPUs share.
    pub fn shared_in(&self) -> Option<(Handler, PathBuf)> {
        let (handler, steps_up) =
            Handler::of_shared_file(&self.real).filter(|_| self.database.is_none())?;
        let folder = self.relative.ancestors().nth(steps_up).filter(|folder| *folder != "");
        Some((
            handler,
            folder.map_or_else(|| self.root.to_path_buf(), |folder| self.root.join(folder)),
        ))
    }

    /// Refuses if the file, now open, is no longer as the walk found it.
    pub fn check_unchanged(&self, input: &Input) -> Result<()> {
        if self.version == Some(FileVersion::of(input.metadata())) {
            return Ok(());
        }
        Err(Refusal::Busy.because("it changed after it was read; run again").in_file(self.path()))
    }

    /// The headers of its bundles, which are read once.
    pub fn bundles(&self) -> Result<&[Bundle]> {
        let read = || kpack_binary::read_bundles(&Arc::new(Input::open(&self.path())?));
        self.bundles.get_or_init(read).as_deref().map_err(Error::clone)
    }

    /// The bytes for each label: as stored in an archive or a database, and otherwise decoded.
    pub fn targets(&self) -> Result<&BTreeMap<String, u64>> {
        self.targets.get_or_init(|| self.read_targets()).as_ref().map_err(Error::clone)
    }

    fn read_targets(&self) -> Result<BTreeMap<String, u64>> {
        let mut targets = BTreeMap::<String, u64>::new();
        let mut add = |target: &str, bytes: u64| {
            let sum = targets.entry(target.to_owned()).or_default();
            *sum = sum.saturating_add(bytes);
        };
        if let Some(database) = &self.database {
            add(database.target.as_str(), self.len);
        } else if self.has_bundles() {
            for (target, payload) in self.bundles()?.iter().flat_map(Bundle::code) {
                add(target, payload.size());
            }
        } else if self.kind == Kind::CodeObject {
            let bytes = Input::open(&self.path())?.read_start(kpack_core::limits::OBJECT_BYTES)?;
            if let Some(target) = target_of_code_object(&bytes) {
                add(&target, self.len);
            }
        } else if self.kind == Kind::Archive {
            let archive = Archive::open(self.path())?;
            let mut counted = HashSet::new();
            for entry in archive.index().entries() {
                if counted.insert((entry.target, entry.ordinal)) {
                    let stored = archive.locate(&entry)?.range();
                    add(entry.target, stored.end - stored.start);
                }
            }
        }
        Ok(targets)
    }
}

/// The target in a code object's flags, if this release knows it.
pub fn target_of_code_object(bytes: &[u8]) -> Option<String> {
    let identity = CodeObject::parse(bytes).ok()?.identity();
    identity.processor().map(|_| identity.to_string())
}
