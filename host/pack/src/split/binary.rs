//! Planning the split of one fat binary.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::{Input, check_object_size};
use kpack_base::sys::FileVersion;
use kpack_base::{Error, Result};
use kpack_binary::bundle::{self, Bundle, Payload};
use kpack_binary::shim::Shim;
use kpack_binary::{GpuCode, Rewrite};
use kpack_load::loader::key_of;

use crate::writer::msgpack::Document;
use crate::{SplitOptions, any_hip};

/// A fat binary whose split is planned. It holds no open file.
#[derive(Debug)]
pub struct PlannedBinary {
    pub path: PathBuf,
    pub len: u64,
    version: FileVersion,
    pub kernel_name: String,
    pub bundles: Vec<Bundle>,
    pub rewrite: Rewrite,
    pub is_for_windows: bool,
}

/// One code object of a planned binary.
pub struct Code<'a> {
    pub key: String,
    pub target: &'a str,
    pub bundle: &'a Bundle,
    pub payload: &'a Payload,
}

/// A relative path as keys spell it: forward slashes, and `%XX` for bytes that are not UTF-8.
pub fn kernel_name(relative: &Path) -> String {
    let mut name = String::new();
    for part in relative.iter().filter(|&part| part != ".") {
        name.push_str(if name.is_empty() { "" } else { "/" });
        for chunk in part.as_encoded_bytes().utf8_chunks() {
            name.push_str(chunk.valid());
            for byte in chunk.invalid() {
                let _ = write!(name, "%{byte:02X}");
            }
        }
    }
    name
}

/// `path`, as seen from the folder of the binary at `relative`.
pub fn from_binary(relative: &Path, path: &str) -> String {
    "../".repeat(relative.iter().count().saturating_sub(1)) + path
}

pub fn encode_marker(kernel_name: &str, search_paths: &[String]) -> Vec<u8> {
    let mut marker = Document::default();
    marker.map(2).str("kpack_search_paths").strings(search_paths);
    marker.str("kernel_name").str(kernel_name).finish()
}

/// Refuses a bundle of which some code could not be filed under a target.
fn check_bundle(bundle: &Bundle) -> Result<()> {
    let mut seen = HashSet::new();
    for payload in &bundle.payloads {
        check_object_size(payload.size())?;
        let is_file_name = |c: char| c.is_ascii_alphanumeric() || "-_+:.".contains(c);
        let fault = match payload.target.as_deref() {
            None if payload.is_host || payload.size() == 0 => continue,
            None => "names no target, so its code would be lost",
            Some(target) if !target.chars().all(is_file_name) => "cannot name an archive",
            Some(target) if !seen.insert(target) => "repeats a target, so one would be lost",
            Some(_) => continue,
        };
        return Err(Error::refused(format!("the bundle entry {:?} {fault}", payload.id)));
    }
    Ok(())
}

impl PlannedBinary {
    /// Plans the split, or refuses. A `fallback` search path is dropped if the marker is too long.
    pub fn new(
        path: &Path,
        kernel_name: String,
        mut search_paths: Vec<String>,
        fallback: Option<&str>,
        options: &SplitOptions,
    ) -> Result<Self> {
        let input = Arc::new(Input::open(path)?);
        let Some(GpuCode::Fat(fat)) = kpack_binary::inspect(&input)? else {
            return Err(changed(path));
        };
        let bundles = bundle::read_all(&input, fat.section.clone())?;
        bundles.iter().try_for_each(check_bundle).map_err(|error| error.in_file(path))?;
        let mut markers = vec![encode_marker(&kernel_name, &search_paths)];
        if let Some(fallback) = fallback.filter(|it| !search_paths.iter().any(|path| path == it)) {
            search_paths.push(fallback.to_owned());
            markers.insert(0, encode_marker(&kernel_name, &search_paths));
        }
        let starts: Vec<_> = bundles.iter().map(|bundle| bundle.range.start).collect();
        let rewrite = fat.plan_split(&input, &starts, &markers, options.drop_signature)?;
        let version = FileVersion::of(input.metadata());
        let is_for_windows = kpack_binary::is_for_windows(&input)?;
        Ok(Self {
            path: path.to_owned(),
            len: input.len(),
            version,
            kernel_name,
            bundles,
            rewrite,
            is_for_windows,
        })
    }

    /// Also attaches the shim, which `path` leads to from the binary's folder.
    pub fn attach(&mut self, shim: &Shim, path: &str) -> Result<()> {
        let input = self.open()?;
        let mut attached = kpack_binary::plan_attach(&self.rewrite.preview(&input), shim, path)?;
        attached.notes.extend(any_hip::caveats(&input, shim)?);
        self.rewrite = self.rewrite.clone().then(attached);
        Ok(())
    }

    /// Opens the file that was planned, and no other.
    pub fn open(&self) -> Result<Arc<Input>> {
        let input = Input::open(&self.path)?;
        if FileVersion::of(input.metadata()) != self.version {
            return Err(changed(&self.path));
        }
        Ok(Arc::new(input))
    }

    /// Every code object, bundle by bundle.
    pub fn code(&self) -> impl Iterator<Item = Code<'_>> {
        self.bundles.iter().zip(0..).flat_map(move |(bundle, index)| {
            let key = key_of(&self.kernel_name, index);
            bundle.code().map(move |(target, payload)| Code {
                key: key.clone(),
                target,
                bundle,
                payload,
            })
        })
    }

    /// Writes the binary without its GPU code.
    pub fn write_host(&self, output: &mut dyn Write) -> Result<()> {
        self.rewrite.write_to(&*self.open()?, output)
    }
}

fn changed(path: &Path) -> Error {
    Error::refused("the file changed while it was being split; run again").in_file(path)
}
