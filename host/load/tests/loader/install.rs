//! A folder with a binary's archives.

use std::fs;
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_core::archive::checksum;
use kpack_core::marker;
use kpack_core::stamp::Stamp;
use kpack_load::Loader;
use rmp::encode::{write_array_len, write_map_len, write_str, write_uint};

/// The stamp of a binary whose only object is `code`.
pub fn stamp_of(code: &str) -> Stamp {
    Stamp::of([(0, code.len() as u64, checksum(code.as_bytes()))])
}

/// The marker of the binary `name`, which was built with this code for each target.
pub fn marker_of(name: &str, built: &[(&str, &str)]) -> Vec<u8> {
    let stamps = Vec::from_iter(built.iter().map(|&(target, code)| (target, stamp_of(code))));
    marker::encode_stamped(name, &["@GFXARCH@.kpack"], &stamps)
}

/// An uncompressed archive with one object, which is bundle 0 of the binary `name`.
pub fn archive(name: &str, target: &str, code: &str, stamp: Option<Stamp>) -> Vec<u8> {
    let mut bytes = b"KPAK\x01\0\0\0".to_vec();
    bytes.extend((16 + code.len() as u64).to_le_bytes());
    bytes.extend(code.as_bytes());
    let open_maps = |bytes: &mut Vec<u8>, keys: &[&str]| {
        for key in keys {
            write_map_len(bytes, 1).unwrap();
            write_str(bytes, key).unwrap();
        }
    };
    let numbers = |bytes: &mut Vec<u8>, fields: [(&str, u64); 2]| {
        write_map_len(bytes, 2).unwrap();
        for (key, value) in fields {
            write_str(bytes, key).unwrap();
            write_uint(bytes, value).unwrap();
        }
    };
    write_map_len(&mut bytes, 3 + u32::from(stamp.is_some())).unwrap();
    write_str(&mut bytes, "gfx_arches").unwrap();
    write_array_len(&mut bytes, 1).unwrap();
    write_str(&mut bytes, target).unwrap();
    write_str(&mut bytes, "toc").unwrap();
    open_maps(&mut bytes, &[&format!("{name}#0"), target]);
    numbers(&mut bytes, [("ordinal", 0), ("checksum", checksum(code.as_bytes()).into())]);
    write_str(&mut bytes, "blobs").unwrap();
    write_array_len(&mut bytes, 1).unwrap();
    numbers(&mut bytes, [("offset", 16), ("size", code.len() as u64)]);
    if let Some(stamp) = stamp {
        write_str(&mut bytes, "build_stamps").unwrap();
        open_maps(&mut bytes, &[name, target]);
        write_str(&mut bytes, &stamp.to_string()).unwrap();
    }
    bytes
}

pub struct Install {
    folder: tempfile::TempDir,
    pub loader: Loader,
}

impl Install {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), loader: Loader::default() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        kpack_base::paths::real_path(self.folder.path()).join(name)
    }

    /// Writes a file as an installer does: under another name, and then renamed.
    pub fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(self.path("new"), bytes).unwrap();
        fs::rename(self.path("new"), &path).unwrap();
        path
    }

    /// Installs the stamped archive of the binary `name` for one target.
    pub fn add(&self, name: &str, target: &str, code: &str) -> PathBuf {
        self.write(&format!("{target}.kpack"), &archive(name, target, code, Some(stamp_of(code))))
    }

    pub fn load(&self, marker: &[u8], targets: &[&str]) -> Result<String> {
        let code = self.loader.load(marker, &self.path("lib.so"), 0, targets)?;
        Ok(String::from_utf8(code).unwrap())
    }
}
