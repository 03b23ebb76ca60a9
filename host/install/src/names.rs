//! How files are named in keys, markers and outputs.

use std::fmt::Write as _;
use std::path::Path;

use kpack_base::paths::real_path;
use kpack_base::{Error, ErrorKind, InFile, Refusal, Result};
use kpack_binary::shim::SHIM_STEM;
use kpack_core::archive::checksum;
use kpack_core::search::TARGET_PLACEHOLDER;

/// The folder, at a tree's root, that holds its archives.
pub const ARCHIVE_FOLDER: &str = ".kpack";

/// An archive's path from the root of its tree.
pub fn archive_path(group: &str, target: &str) -> String {
    format!("{ARCHIVE_FOLDER}/{group}_{target}.kpack")
}

/// Refuses a name that cannot be part of a file name and a search path.
pub fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains(['/', '\\', '\0']) || name.contains(TARGET_PLACEHOLDER) {
        let cause = format!("{name:?} cannot be part of a file name; choose another name");
        return Err(Error::new(ErrorKind::InvalidArgument, cause));
    }
    Ok(())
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

/// The way from the folder of a manifest or binary to another file, with forward slashes.
pub fn relative_to(from: &Path, to: &Path) -> Result<String> {
    let folder = |file: &Path| real_path(file.parent().unwrap_or(file));
    let end = folder(to).join(to.file_name().unwrap_or_default());
    let way = pathdiff::diff_paths(end, folder(from)).filter(|way| way.to_str().is_some());
    let refusal = || Refusal::UnsafePath.because("a manifest can only list a UTF-8 path");
    way.as_deref().map(kernel_name).ok_or_else(refusal).in_file(to)
}

/// A file's or folder's name, without what a group cannot have in it.
pub fn group_of_file(input: &Path) -> String {
    let real = real_path(input);
    let name = kernel_name(input.file_name().or(real.file_name()).unwrap_or_default().as_ref());
    name.replace(TARGET_PLACEHOLDER, "GFXARCH").replace('\\', "_")
}

/// The shim's file name. Packages that share a folder each own a copy, named after a hash of their
/// group: rocBLAS would take a library with its name in the path for itself.
pub fn shim_name(group: Option<&str>) -> String {
    match group {
        Some(group) => format!("{SHIM_STEM}_{:08x}.so", checksum(group.as_bytes())),
        None => format!("{SHIM_STEM}.so"),
    }
}

/// Whether a file has the name of a shim.
pub fn is_shim(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(SHIM_STEM) && name.ends_with(".so")
}

/// The folder of a split by target that holds what is for this one. The host's has the rest.
pub fn tree_of(target: Option<&crate::targets::TargetId>) -> String {
    use crate::targets::TargetKind::{Other, Spirv};
    let gpu = target.filter(|target| !matches!(target.kind(), Spirv | Other));
    gpu.map_or("host".to_owned(), |gpu| gpu.bare().to_string())
}
