//! The code objects that a PATH stands for, whatever kind of file it is.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::{Input, check_object_size};
use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, InFile, Result};
use kpack_binary::{GpuCode, bundle};
use kpack_core::archive::Header;
use kpack_core::code_object::CodeObject;
use kpack_core::marker::Marker;
use kpack_load::loader::key_of;
use kpack_load::loader::paths::SearchPaths;
use kpack_load::{Archive, LoaderOptions};
use kpack_pack::scan::{Found, Kind, Scanner};
use kpack_pack::split::binary::kernel_name;
use kpack_pack::{normalize_target, targets};

use super::terminal;

const EM_AMDGPU: [u8; 2] = [224, 0];

/// One code object, not yet read.
pub(super) struct Object<'a> {
    pub key: &'a str,
    pub target: &'a str,
    pub size: u64,
    /// The file that holds its bytes.
    pub file: &'a Path,
    pub read: &'a mut dyn FnMut() -> Result<Vec<u8>>,
}

impl Object<'_> {
    /// Says that an error is about this object.
    pub fn blame(&self, error: Error) -> Error {
        error.about(format_args!("{} for {}", self.key, self.target)).in_file(self.file)
    }
}

/// `--key` and `--target`.
#[derive(Default, clap::Args)]
pub(super) struct Filter {
    /// Only this key, such as lib/libfoo.so#0
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    /// Only this target. A bare processor means each of its feature variants
    #[arg(long, value_name = "T")]
    pub target: Vec<String>,
}

impl Filter {
    /// Visits the objects that pass. That none does is an error, which says what there is.
    pub fn visit(
        &self,
        path: &Path,
        mut visit: impl FnMut(Object<'_>) -> Result<()>,
    ) -> Result<()> {
        let wanted = targets::parse_list(&self.target)?;
        let (mut passed, mut present) = (false, std::collections::BTreeSet::new());
        visit_all(path, &mut |object| {
            if self.key.as_ref().is_some_and(|key| key != object.key) {
                return Ok(());
            }
            let target = normalize_target(object.target).unwrap_or_default();
            let is = |it: &String| *it == target || target.split(':').next() == Some(it);
            if !wanted.is_empty() && !wanted.iter().any(is) {
                present.insert(object.target.to_owned());
                return Ok(());
            }
            passed = true;
            visit(object)
        })?;
        let cause = match &self.key {
            _ if passed => return Ok(()),
            _ if !present.is_empty() => {
                let present = Vec::from_iter(present).join(", ");
                format!("there is no code for {}, only for {present}", wanted.join(", "))
            }
            Some(key) => format!("there is no key {key}; `kpack list` shows the keys"),
            None => "there are no code objects".to_owned(),
        };
        Err(Error::new(ErrorKind::KernelNotFound, cause).in_file(path))
    }
}

type Visit<'v> = &'v mut dyn FnMut(Object<'_>) -> Result<()>;

/// Visits each object of an archive, bundle, fat binary, split binary or directory of them, once.
pub(super) fn visit_all(path: &Path, visit: Visit<'_>) -> Result<()> {
    let mut walk = Contents { visit, in_tree: path.is_dir(), seen: HashSet::new() };
    Scanner::with_handlers([]).scan(path, |found| walk.file(&found))
}

struct Contents<'v> {
    visit: Visit<'v>,
    in_tree: bool,
    /// In a tree, an archive's entries are met both there and through markers.
    seen: HashSet<(PathBuf, String, String)>,
}

impl Contents<'_> {
    fn file(&mut self, found: &Found) -> Result<()> {
        let holds_code =
            matches!(found.kind, Kind::Bundled | Kind::Split | Kind::Archive | Kind::Bundle);
        if self.in_tree && !holds_code {
            return Ok(());
        }
        let input = Input::open(&found.path())?;
        let start = input.read(0..input.len().min(Header::LEN as u64))?;
        let name = kernel_name(&found.relative);
        match kpack_binary::inspect(&input)? {
            Some(GpuCode::Fat(fat)) => self.bundles(input, fat.section, &name),
            Some(GpuCode::Split(split)) => self.follow(input.path(), &split.marker),
            None if start.starts_with(Header::MAGIC) => {
                self.archive(&Archive::from_input(input)?, |_| true).map(drop)
            }
            None if found.kind == Kind::Bundle => {
                let whole = 0..input.len();
                self.bundles(input, whole, &name)
            }
            None if start.starts_with(b"\x7fELF") && start.get(18..20) == Some(&EM_AMDGPU) => {
                self.code_object(&input, &name).in_file(input.path())
            }
            None => {
                let cause = "not an archive, an offload bundle or a binary with GPU code";
                Err(Error::malformed(cause).in_file(input.path()))
            }
        }
    }

    fn code_object(&mut self, input: &Input, key: &str) -> Result<()> {
        check_object_size(input.len())?;
        let bytes = input.read(0..input.len())?;
        let target = &CodeObject::parse(&bytes)?.identity().to_string();
        let read = &mut || Ok(bytes.clone());
        (self.visit)(Object { key, target, size: input.len(), file: input.path(), read })
    }

    fn bundles(&mut self, input: Input, section: Range<u64>, name: &str) -> Result<()> {
        let input = Arc::new(input);
        for (bundle, index) in bundle::read_all(&input, section)?.iter().zip(0..) {
            let (key, mut reader) = (&key_of(name, index), bundle.reader(&input));
            for (target, payload) in bundle.code() {
                let read = &mut || reader.read(payload);
                (self.visit)(Object {
                    key,
                    target,
                    size: payload.size(),
                    file: input.path(),
                    read,
                })?;
            }
            reader.finish()?;
        }
        Ok(())
    }

    /// Returns whether any key was wanted.
    fn archive(&mut self, archive: &Archive, wanted: impl Fn(&str) -> bool) -> Result<bool> {
        let (real, mut any) = (real_path(archive.path()), false);
        for entry in archive.index().entries().filter(|entry| wanted(entry.key)) {
            let (key, target) = (entry.key, entry.target);
            any = true;
            if self.seen.insert((real.clone(), key.to_owned(), target.to_owned())) {
                let size = entry.size.map_or_else(|| archive.object_size(key, target), Ok)?;
                let read = &mut || archive.fetch(key, target);
                (self.visit)(Object { key, target, size, file: archive.path(), read })?;
            }
        }
        Ok(any)
    }

    fn follow(&mut self, binary: &Path, marker: &[u8]) -> Result<()> {
        let marker = Marker::parse(marker).in_file(binary)?;
        let is_own =
            |key: &str| key.rsplit_once('#').is_some_and(|it| it.0 == marker.kernel_name());
        let mut any = false;
        for path in
            SearchPaths::new(&LoaderOptions::from_env(), &marker, binary).installed_archives()
        {
            match path.and_then(Archive::open) {
                Ok(archive) => any |= self.archive(&archive, is_own)?,
                Err(error) if error.kind() == ErrorKind::FileNotFound => {}
                Err(error) => return Err(error),
            }
        }
        let paths = marker.search_paths().collect::<Vec<_>>().join(" or ");
        let cause = format!("it is split, and no archive at {paths} holds its code");
        let missing = Error::new(ErrorKind::ArchiveNotFound, cause).in_file(binary);
        match (any, self.in_tree) {
            (true, _) => {}
            (false, true) => terminal::note(missing),
            (false, false) => return Err(missing),
        }
        Ok(())
    }
}
