//! Container images, which umoci makes and unpacks, and skopeo converts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::run::Run;
use crate::tools::tool;

/// The tag of every image.
pub const TAG: &str = "v1";

/// An OCI folder.
#[derive(Debug)]
pub struct Image(pub PathBuf);

impl Image {
    /// Makes one with no layers.
    pub fn new(folder: PathBuf) -> Self {
        tool("umoci").args(["init", "--layout"]).arg(&folder).succeeds();
        let image = Self(folder);
        image.umoci(&["new"]).succeeds();
        image
    }

    /// Makes one whose only layer holds a tree.
    pub fn of_root(root: &Path, folder: PathBuf) -> Self {
        let image = Self::new(folder);
        image.umoci(&["insert", "--rootless"]).arg(root).arg("/").succeeds();
        image
    }

    /// A command of umoci for it.
    pub fn umoci(&self, words: &[&str]) -> Command {
        let mut umoci = tool("umoci");
        umoci.args(words).arg("--image").arg(format!("{}:{TAG}", self.0.display()));
        umoci
    }

    /// Adds a layer, which umoci compresses with gzip.
    pub fn add(&self, layer: Layer) -> &Self {
        let file = self.0.with_extension("layer");
        fs::write(&file, layer.finish()).unwrap();
        self.umoci(&["raw", "add-layer"]).arg(&file).succeeds();
        fs::remove_file(file).unwrap();
        self
    }

    /// Unpacks it into a new folder, and returns that.
    pub fn unpack(&self, folder: PathBuf) -> PathBuf {
        self.umoci(&["raw", "unpack", "--rootless"]).arg(&folder).succeeds();
        folder
    }

    /// The file of the blob that a descriptor names.
    pub fn blob(&self, descriptor: &Value) -> PathBuf {
        self.0.join("blobs").join(descriptor["digest"].as_str().unwrap().replace(':', "/"))
    }

    /// Its `index.json`.
    pub fn index(&self) -> Value {
        read_json(&self.0.join("index.json"))
    }

    /// The manifest of its first image.
    pub fn manifest(&self) -> Value {
        read_json(&self.blob(&self.index()["manifests"][0]))
    }

    /// The file of each layer.
    pub fn layers(&self) -> Vec<PathBuf> {
        self.manifest()["layers"].as_array().unwrap().iter().map(|layer| self.blob(layer)).collect()
    }
}

/// Parses a file.
pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// `skopeo copy` in a folder, which verifies every digest.
pub fn skopeo_copy(folder: &Path, words: &str) {
    let mut skopeo = tool("skopeo");
    skopeo
        .current_dir(folder)
        .args(["--insecure-policy", "copy", "--quiet"])
        .args(words.split(' '))
        .succeeds();
}

/// A tar file in the making.
#[derive(Debug, Default)]
pub struct Layer(Vec<u8>);

impl Layer {
    /// The owner and group of every member.
    pub const OWNER: u64 = 1234;
    /// Their time.
    pub const TIME: u64 = 1_600_000_000;

    /// Adds any member. Its name is not checked. `contents` is a link's text.
    #[must_use]
    pub fn member(mut self, name: &str, kind: tar::EntryType, mode: u32, contents: &[u8]) -> Self {
        let mut header = tar::Header::new_ustar();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (text, contents) = if is_link { (contents, &[][..]) } else { (&[][..], contents) };
        header.set_link_name_literal(text).unwrap();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(Self::OWNER);
        header.set_gid(Self::OWNER);
        header.set_mtime(Self::TIME);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        self.0.extend([header.as_bytes(), contents].concat());
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    /// Adds a regular file.
    #[must_use]
    pub fn file(self, name: &str, contents: &[u8]) -> Self {
        self.member(name, tar::EntryType::Regular, 0o755, contents)
    }

    /// Adds a symbolic link.
    #[must_use]
    pub fn symlink(self, name: &str, text: &str) -> Self {
        self.member(name, tar::EntryType::Symlink, 0o777, text.as_bytes())
    }

    /// Its bytes.
    pub fn finish(self) -> Vec<u8> {
        [self.0, vec![0; 1024]].concat()
    }
}
