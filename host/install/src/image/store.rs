//! What form a file or folder has, and which images and layers it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::output::{WorkFolder, confined};
use kpack_base::{Error, InFile, Progress, Refusal, Result};
use oci_spec::image::{Descriptor, ImageIndex, ImageManifest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::stream::{Compression, Hashing, LayerReader, Sequential, damaged};
use crate::names::kernel_name;

/// What the files of one image may add up to.
pub(super) const BYTE_LIMIT: u64 = 512 << 30;
const JSON_LIMIT: u64 = 16 << 20;
const FILE_LIMIT: usize = 1 << 16;
const IMAGE_LIMIT: usize = 256;
const LAYER_LIMIT: usize = 1024;
/// The names that an archive of images may start with, besides those that are a digest.
const FIRST_NAMES: [&str; 5] =
    ["blobs", "oci-layout", "index.json", "manifest.json", "repositories"];

/// How an install is packaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A tar file of the install itself.
    Tar,
    /// A zip file of it.
    Zip,
    /// What `docker save` writes, or an OCI archive. The whole may be compressed.
    ImageArchive(Compression),
    /// An OCI folder.
    ImageFolder,
}

/// One layer of an image.
#[derive(Clone, Debug)]
pub struct Layer {
    /// Its file in the store.
    pub name: String,
    /// The digest of that file, if the store states one.
    pub digest: Option<String>,
    /// The digest of its tar file, as the configuration states it.
    pub diff_id: Option<String>,
}

/// One image.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// Its configuration's file in the store.
    pub config: String,
    /// From the lowest to the highest.
    pub layers: Vec<Layer>,
    /// The variables that its programs start with.
    pub variables: BTreeMap<String, String>,
}

/// One entry of the `manifest.json` of `docker save`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerManifest {
    config: String,
    layers: Vec<String>,
}

/// A file or folder that holds installs.
#[derive(Debug)]
pub struct Store {
    /// As the user named it.
    pub path: PathBuf,
    /// How it is packaged.
    pub form: Form,
    /// Each image once. A tar or zip file has one.
    pub images: Vec<Image>,
    /// The manifests that an index names, and that are not there.
    pub absent: Vec<String>,
    /// The names of its files, each with its place in an archive.
    pub files: BTreeMap<String, Range<u64>>,
    /// The symbolic links by which older archives give a layer another name, with their texts.
    pub links: BTreeMap<String, PathBuf>,
    /// The file itself, or a compressed archive's plain form, which is in `_scratch`.
    archive: Option<Arc<Input>>,
    _scratch: Option<WorkFolder>,
}

/// The first name in a tar file. `None` for any other file.
fn first_name(input: &Arc<Input>) -> Option<PathBuf> {
    let source = BufReader::new(Sequential::new(input.clone(), &Progress::default()));
    let mut tar =
        tar::Archive::new(Compression::of(input).ok()?.decoder(source).ok()?.take(1 << 20));
    let entries = tar.entries().ok()?.map_while(|entry| entry.ok());
    let mut names =
        entries.map_while(|entry| Some(PathBuf::from(kernel_name(&entry.path().ok()?))));
    let first = names.next()?;
    Some(if first == Path::new("") { names.next().unwrap_or(first) } else { first })
}

impl Store {
    /// `None` if the path is no image, tar file or zip file. A wheel is not one either.
    pub fn open(path: &Path, progress: &Progress) -> Result<Option<Arc<Self>>> {
        let mut store = Self {
            path: path.to_owned(),
            form: Form::ImageFolder,
            images: Vec::new(),
            absent: Vec::new(),
            files: BTreeMap::new(),
            links: BTreeMap::new(),
            archive: None,
            _scratch: None,
        };
        if path.join("oci-layout").is_file() && path.join("index.json").is_file() {
            for listed in crate::walk::list(path) {
                let (name, kind) = listed?;
                store.files.extend((!kind.is_dir()).then(|| (kernel_name(&name), 0..0)));
            }
        } else if !path.is_file() || !store.open_file(progress).in_file(path)? {
            return Ok(None);
        }
        store.find_images().in_file(path)?;
        Ok(Some(Arc::new(store)))
    }

    fn open_file(&mut self, progress: &Progress) -> Result<bool> {
        let input = Arc::new(Input::open(&self.path)?);
        self.archive = Some(input.clone());
        if input.read_start(4)? == b"PK\x03\x04" {
            self.form = Form::Zip;
            return Ok(self
                .path
                .extension()
                .is_none_or(|extension| extension != "whl" && extension != "conda"));
        }
        let Some(first) = first_name(&input) else { return Ok(false) };
        let first = first.iter().next().unwrap_or_default().to_string_lossy();
        let is_digest = first.bytes().take_while(u8::is_ascii_hexdigit).count() == 64;
        self.form = Form::Tar;
        if is_digest || FIRST_NAMES.contains(&&*first) {
            self.list_archive(&input, progress)?;
        }
        Ok(true)
    }

    fn list_archive(&mut self, input: &Arc<Input>, progress: &Progress) -> Result<()> {
        let compression = Compression::of(input)?;
        let scratch = (compression != Compression::None).then(WorkFolder::scratch).transpose()?;
        let plain =
            scratch.as_ref().map_or(self.path.clone(), |folder| folder.path().join("archive"));
        if scratch.is_some() {
            let mut reader = LayerReader::open(input, progress)?.take(BYTE_LIMIT);
            io::copy(&mut reader, &mut File::create_new(&plain).in_file(&plain)?)
                .map_err(damaged)?;
        }
        let mut tar = tar::Archive::new(File::open(&plain)?);
        for entry in tar.entries_with_seek().map_err(damaged)?.take(FILE_LIMIT + 1) {
            let entry = entry.map_err(damaged)?;
            let name = kernel_name(&entry.path().map_err(damaged)?);
            let start = entry.raw_file_position();
            if let Some(text) = entry.link_name().map_err(damaged)? {
                self.links.insert(name, text.into_owned());
            } else if entry.header().entry_type().is_file() {
                self.files.insert(name, start..start.saturating_add(entry.size()));
            }
        }
        let is_docker = || self.files.contains_key("manifest.json");
        if !self.files.contains_key("oci-layout")
            && !is_docker()
            && !self.files.keys().any(|name| name.starts_with("blobs/sha256/"))
        {
            return Ok(());
        }
        if self.files.len() > FILE_LIMIT {
            return Err(Refusal::PastLimit.because(format!("it has over {FILE_LIMIT} files")));
        }
        let archive = Arc::new(Input::from_file(File::open(&plain)?, &self.path)?);
        if let Some((name, _)) = self.files.iter().find(|(_, place)| place.end > archive.len()) {
            return Err(Error::malformed(format!("it is cut short, in {name}")));
        }
        (self.form, self.archive, self._scratch) =
            (Form::ImageArchive(compression), Some(archive), scratch);
        Ok(())
    }

    fn find_images(&mut self) -> Result<()> {
        if !self.has_layers() {
            let layer = Layer { name: String::new(), digest: None, diff_id: None };
            self.images.push(Image { layers: vec![layer], ..Image::default() });
        } else if self.files.contains_key("index.json") {
            let index: ImageIndex = self.json("index.json")?;
            let mut pending = Vec::from_iter(index.manifests().iter().rev().cloned());
            let mut seen = BTreeSet::new();
            while let Some(descriptor) = pending.pop() {
                if seen.insert(Self::blob_name(descriptor.digest().as_ref())) {
                    pending.extend(self.add_manifest(&descriptor)?.into_iter().rev());
                }
            }
        } else {
            for DockerManifest { config, layers } in self.json::<Vec<_>>("manifest.json")? {
                let layers = layers.into_iter().map(|name| (name, None)).collect();
                self.add_image(config, layers)?;
            }
        }
        if self.images.is_empty() {
            return Err(Refusal::NothingToDo.because("it holds no image"));
        }
        Ok(())
    }

    /// Returns the manifests of one that is an index itself.
    fn add_manifest(&mut self, descriptor: &Descriptor) -> Result<Vec<Descriptor>> {
        let name = Self::blob_name(descriptor.digest().as_ref());
        if !self.files.contains_key(&name) {
            self.absent.push(descriptor.digest().to_string());
            return Ok(Vec::new());
        }
        if self.json::<Value>(&name)?.get("manifests").is_some() {
            return Ok(self.json::<ImageIndex>(&name)?.manifests().clone());
        }
        let manifest: ImageManifest = self.json(&name)?;
        // An attestation or a signature is a manifest too, but its layers are no tar files.
        if manifest.layers().iter().all(|layer| layer.media_type().to_string().contains(".tar")) {
            let digests = manifest.layers().iter().map(|layer| layer.digest().to_string());
            let layers = digests.map(|digest| (Self::blob_name(&digest), Some(digest))).collect();
            self.add_image(Self::blob_name(manifest.config().digest().as_ref()), layers)?;
        }
        Ok(Vec::new())
    }

    fn add_image(&mut self, config: String, layers: Vec<(String, Option<String>)>) -> Result<()> {
        if self.images.len() == IMAGE_LIMIT || layers.len() > LAYER_LIMIT {
            let cause =
                format!("it is past the limit of {IMAGE_LIMIT} images of {LAYER_LIMIT} layers");
            return Err(Refusal::PastLimit.because(cause));
        }
        let settings: Value = self.json(&config)?;
        let texts = |pointer| {
            let items = settings.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
            items.filter_map(Value::as_str)
        };
        if texts("/rootfs/diff_ids").count() != layers.len() {
            return Err(Error::malformed(format!("{config} lists other layers than its manifest")));
        }
        let layers = layers.into_iter().zip(texts("/rootfs/diff_ids"));
        let layers = Vec::from_iter(layers.map(|((name, digest), id)| Layer {
            name,
            digest,
            diff_id: Some(id.into()),
        }));
        let variables = texts("/config/Env").filter_map(|setting| setting.split_once('='));
        let variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
        let names =
            |layers: &[Layer]| Vec::from_iter(layers.iter().map(|layer| layer.name.clone()));
        if !self
            .images
            .iter()
            .any(|image| image.config == config && names(&image.layers) == names(&layers))
        {
            self.images.push(Image { config, layers, variables });
        }
        Ok(())
    }

    /// Whether it holds container images, whose layers may have whiteouts.
    pub fn has_layers(&self) -> bool {
        matches!(self.form, Form::ImageArchive(_) | Form::ImageFolder)
    }

    /// The file of the blob with this digest.
    pub fn blob_name(digest: &str) -> String {
        format!("blobs/{}", digest.replace(':', "/"))
    }

    /// The file that a name means, which a link in an archive may stand for.
    pub fn real_name(&self, name: &str) -> String {
        let Some(text) = self.links.get(name) else { return name.to_owned() };
        let own = text
            .strip_prefix("..")
            .map_or_else(|_| Path::new(name).with_file_name(text), Path::to_owned);
        kernel_name(&own)
    }

    /// What messages call one of its files.
    pub fn path_of(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.path.clone() } else { self.path.join(name) }
    }

    /// Opens one of its files. That of a tar or zip file has no name.
    pub fn file(&self, name: &str) -> Result<Arc<Input>> {
        let place = self.files.get(&self.real_name(name));
        let absent = || {
            Error::malformed("the image names it, but it is not there").in_file(self.path_of(name))
        };
        match &self.archive {
            Some(archive) if !self.has_layers() => Ok(archive.clone()),
            Some(archive) => Ok(Arc::new(archive.window(place.ok_or_else(absent)?.clone())?)),
            None => Ok(Arc::new(Input::open(
                &self.path.join(confined(place.map(|_| name).ok_or_else(absent)?)?),
            )?)),
        }
    }

    /// Parses one of its files. One that is named after a digest must have it.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.path_of(name);
        let input = self.file(name)?;
        if input.len() > JSON_LIMIT {
            return Err(Refusal::PastLimit.because("it is past the limit of 16 MiB").in_file(path));
        }
        let bytes = input.read(0..input.len())?;
        let stated = name
            .strip_prefix("blobs/sha256/")
            .or(name.strip_suffix(".json").filter(|stem| stem.len() == 64));
        let mut hashed = Hashing::new(io::sink());
        io::copy(&mut &bytes[..], &mut hashed)?;
        check_digest(stated.map(|hex| format!("sha256:{hex}")).as_deref(), &hashed.digest())
            .in_file(&path)?;
        serde_json::from_slice(&bytes)
            .map_err(|error| Error::malformed(format!("it is malformed: {error}")).in_file(path))
    }
}

/// Digests of other kinds than SHA-256 are not in use, and are refused as wrong.
pub(super) fn check_digest(stated: Option<&str>, actual: &str) -> Result<()> {
    match stated {
        Some(stated) if stated != actual => {
            Err(Error::malformed(format!("its digest is {actual}, but the image states {stated}")))
        }
        _ => Ok(()),
    }
}
