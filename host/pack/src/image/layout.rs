//! Writing a store again around its new layers. Its JSON is edited, so unknown fields stay.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::output::confined;
use kpack_base::sys::Readers;
use kpack_base::{Error, InFile, Result};
use kpack_install::image::{Compression, Form, Hashing, Image, Store};
use kpack_install::note::{NoteKind, Notes};
use serde_json::{Value, json};

use super::layer::{NewLayer, compress};
use crate::change::{Change, Stage};

/// What a file of the new store holds.
enum Source {
    Bytes(Vec<u8>),
    File(Arc<Input>),
}

/// An image whose layers have changed.
struct NewImage<'a> {
    old: &'a Image,
    layers: &'a [Option<NewLayer>],
    /// The digest and size of its new configuration.
    config: (String, usize),
}

struct Layout<'a> {
    store: &'a Store,
    images: Vec<NewImage<'a>>,
    files: BTreeMap<String, Source>,
    /// The new digest of each manifest and configuration that has changed.
    renamed: HashMap<String, String>,
    /// What each manifest has become, by its old digest: its digest and size, if it has changed.
    visited: HashMap<String, Option<(String, usize)>>,
    notes: &'a mut Notes,
}

/// `layers` has those of each image. A tar or zip file is its one layer.
pub(crate) fn write_store(
    store: &Store,
    layers: &[Vec<Option<NewLayer>>],
    (output, scratch): (&Path, &Path),
    readers: Readers,
    change: &mut Change,
    notes: &mut Notes,
) -> Result<()> {
    let mut write = |path: &Path, stage, contents: &dyn Fn(&mut dyn Write) -> Result<()>| {
        let mut file = change.create(path, readers)?;
        contents(&mut file.file).in_file(path)?;
        change.add(file, stage)
    };
    if !store.has_layers() {
        let new = layers[0][0].as_ref().map(|new| Input::open(&new.file).map(Arc::new));
        let source = Source::File(new.unwrap_or_else(|| store.file(""))?);
        return write(output, Stage::Main, &|file| source.write(file));
    }
    let (renamed, visited, files) = Default::default();
    let mut layout = Layout { store, images: Vec::new(), files, renamed, visited, notes };
    layout.edit(layers)?;
    match store.form {
        Form::ImageArchive(Compression::None) => {
            write(output, Stage::Main, &|file| layout.write_tar(file))
        }
        Form::ImageArchive(compression) => {
            let plain = scratch.join("archive");
            layout
                .write_tar(&mut BufWriter::new(File::create_new(&plain).in_file(&plain)?))
                .in_file(&plain)?;
            write(output, Stage::Main, &|file| {
                compress(&mut File::open(&plain)?, compression, 0, file)
            })
        }
        _ => layout.files.iter().try_for_each(|(name, source)| {
            let stage = if name.starts_with("blobs/") { Stage::Needed } else { Stage::Main };
            write(&output.join(confined(name)?), stage, &|file| source.write(file))
        }),
    }
}

impl Source {
    fn len(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::File(input) => input.len(),
        }
    }

    fn write(&self, output: &mut dyn Write) -> Result<()> {
        const STEP: u64 = 1 << 20;
        match self {
            Self::Bytes(bytes) => Ok(output.write_all(bytes)?),
            Self::File(input) => (0..input.len()).step_by(STEP as usize).try_for_each(|start| {
                Ok(output.write_all(&input.read(start..input.len().min(start + STEP))?)?)
            }),
        }
    }
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of an array, or none.
fn items<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Has a descriptor stand for another blob, and takes away what was only true of the old one.
fn point_at(descriptor: &mut Value, digest: &str, size: u64) {
    let Some(fields) = descriptor.as_object_mut() else { return };
    fields.extend([("digest".into(), json!(digest)), ("size".into(), json!(size))]);
    fields.retain(|key, _| key != "urls" && key != "data");
    if let Some(annotations) = fields.get_mut("annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| {
            !["stargz", "zstd-chunked", "uncompressed"].iter().any(|word| key.contains(word))
        });
    }
}

impl<'a> Layout<'a> {
    fn is_oci(&self) -> bool {
        self.store.files.contains_key("index.json")
    }

    /// An older Docker archive has its blobs at the top, with an ending.
    fn name_for(&self, digest: &str, ending: &str) -> String {
        if self.is_oci() {
            Store::blob_name(digest)
        } else {
            digest.replace("sha256:", "") + ending
        }
    }

    fn add_json(&mut self, value: &Value) -> Result<(String, usize)> {
        let bytes = value.to_string().into_bytes();
        let mut hashed = Hashing::new(io::sink());
        hashed.write_all(&bytes)?;
        let new = (hashed.digest(), bytes.len());
        self.files.insert(self.name_for(&new.0, ".json"), Source::Bytes(bytes));
        Ok(new)
    }

    fn keep(&mut self, name: &str) -> Result<()> {
        let name = self.store.real_name(name);
        if self.store.files.contains_key(&name) && !self.files.contains_key(&name) {
            self.files.insert(name.clone(), Source::File(self.store.file(&name)?));
        }
        Ok(())
    }

    fn edit(&mut self, layers: &'a [Vec<Option<NewLayer>>]) -> Result<()> {
        let store = self.store;
        for (old, layers) in
            store.images.iter().zip(layers).filter(|image| image.1.iter().any(Option::is_some))
        {
            let mut config: Value = store.json(&old.config)?;
            for (id, new) in items(&mut config, "/rootfs/diff_ids").zip(layers) {
                if let Some(new) = new {
                    *id = json!(new.diff_id);
                    let source = Source::File(Arc::new(Input::open(&new.file)?));
                    self.files.insert(self.name_for(&new.digest, ".tar"), source);
                }
            }
            let config = self.add_json(&config)?;
            self.images.push(NewImage { old, layers, config });
        }
        if self.is_oci() {
            let mut index = store.json("index.json")?;
            self.edit_index(&mut index)?;
            self.files.insert("index.json".into(), Source::Bytes(index.to_string().into_bytes()));
        }
        if store.files.contains_key("manifest.json") {
            self.edit_docker_manifest()?;
        }
        // Blobs that nothing names any more go, since they may hold GPU code.
        let of_images = store
            .images
            .iter()
            .flat_map(|image| image.layers.iter().map(|layer| &layer.name).chain([&image.config]));
        let of_images = BTreeSet::from_iter(of_images.map(|name| store.real_name(name)));
        let others = store
            .files
            .keys()
            .filter(|name| !name.starts_with("blobs/") && !of_images.contains(*name));
        others.into_iter().try_for_each(|name| self.keep(name))
    }

    /// Returns whether it has changed.
    fn edit_index(&mut self, index: &mut Value) -> Result<bool> {
        let before = index.clone();
        for descriptor in items(index, "/manifests") {
            let old = text(descriptor, "/digest").to_owned();
            if let Some((digest, size)) = self.edit_manifest(&old)? {
                point_at(descriptor, &digest, size as u64);
                self.renamed.insert(old, digest);
                let annotations = descriptor.get_mut("annotations").and_then(Value::as_object_mut);
                for value in annotations.into_iter().flat_map(|fields| fields.values_mut()) {
                    *value =
                        self.renamed.get(text(value, "")).map_or(value.clone(), |new| json!(new));
                }
            }
        }
        let mut kept = Vec::new();
        for descriptor in items(index, "/manifests") {
            let (digest, name) =
                (text(descriptor, "/digest"), Store::blob_name(text(descriptor, "/digest")));
            let manifest = self.store.files.contains_key(&name).then(|| self.store.json(&name));
            let manifest: Value = manifest.transpose()?.unwrap_or_default();
            // That is how cosign tags a signature.
            let tag = text(descriptor, "/annotations/org.opencontainers.image.ref.name");
            let tagged = tag
                .rsplit(':')
                .next()
                .unwrap_or(tag)
                .split('.')
                .next()
                .unwrap_or(tag)
                .replace('-', ":");
            let subjects = [
                text(descriptor, "/annotations/vnd.docker.reference.digest"),
                text(&manifest, "/subject/digest"),
                &tagged,
            ];
            if let Some(subject) =
                subjects.into_iter().find(|subject| self.renamed.contains_key(*subject))
            {
                let note = format_args!(
                    "the attestation {digest} is dropped, because it is about {subject}, which has changed"
                );
                self.notes.about(&self.store.path, NoteKind::LeftOut, note);
            } else {
                self.keep_all(&name, &manifest)?;
                kept.push(descriptor.clone());
            }
        }
        index["manifests"] = kept.into();
        Ok(*index != before)
    }

    /// Keeps a blob that has not changed, and all that it names.
    fn keep_all(&mut self, name: &str, manifest: &Value) -> Result<()> {
        if self.files.contains_key(name) {
            return Ok(());
        }
        self.keep(name)?;
        self.keep_blobs_of(manifest)
    }

    fn keep_blobs_of(&mut self, manifest: &Value) -> Result<()> {
        let layers = manifest["layers"].as_array().into_iter().flatten();
        layers
            .chain([&manifest["config"]])
            .try_for_each(|descriptor| self.keep(&Store::blob_name(text(descriptor, "/digest"))))
    }

    /// The digest and size of a manifest or index, if it changes.
    fn edit_manifest(&mut self, digest: &str) -> Result<Option<(String, usize)>> {
        let name = Store::blob_name(digest);
        if self.visited.contains_key(digest) || !self.store.files.contains_key(&name) {
            return Ok(self.visited.get(digest).cloned().flatten());
        }
        let mut manifest: Value = self.store.json(&name)?;
        let config = text(&manifest, "/config/digest").to_owned();
        let layers = Vec::from_iter(
            items(&mut manifest, "/layers").map(|layer| Store::blob_name(text(layer, "/digest"))),
        );
        let is_changed = match self.image_of(&Store::blob_name(&config), &layers) {
            Some(NewImage { layers, config: (new, size), .. }) => {
                for (descriptor, layer) in items(&mut manifest, "/layers").zip(*layers) {
                    layer.iter().for_each(|layer| point_at(descriptor, &layer.digest, layer.len));
                }
                point_at(&mut manifest["config"], new, *size as u64);
                let new = new.clone();
                self.renamed.insert(config, new);
                self.keep_blobs_of(&manifest).map(|()| true)?
            }
            None => manifest.get("manifests").is_some() && self.edit_index(&mut manifest)?,
        };
        let new = is_changed.then(|| self.add_json(&manifest)).transpose()?;
        self.visited.insert(digest.to_owned(), new.clone());
        Ok(new)
    }

    fn image_of(&self, config: &str, layers: &[String]) -> Option<&NewImage<'a>> {
        self.images.iter().find(|image| {
            image.old.config == config
                && image.old.layers.iter().map(|layer| &layer.name).eq(layers)
        })
    }

    fn edit_docker_manifest(&mut self) -> Result<()> {
        let mut manifest: Value = self.store.json("manifest.json")?;
        for entry in items(&mut manifest, "") {
            let names =
                Vec::from_iter(items(entry, "/Layers").map(|layer| text(layer, "").to_owned()));
            let image = self.image_of(text(entry, "/Config"), &names);
            let mut layers = Vec::from_iter(names.iter().map(|name| self.store.real_name(name)));
            if let Some(NewImage { old, layers: new, config }) = image {
                entry["Config"] = json!(self.name_for(&config.0, ".json"));
                for ((name, old), new) in layers.iter_mut().zip(&old.layers).zip(*new) {
                    let Some(new) = new else { continue };
                    *name = self.name_for(&new.digest, ".tar");
                    let sources = entry.get_mut("LayerSources").and_then(Value::as_object_mut);
                    sources
                        .into_iter()
                        .for_each(|fields| fields.retain(|id, _| Some(id) != old.diff_id.as_ref()));
                }
            }
            layers
                .iter()
                .map(String::as_str)
                .chain([text(entry, "/Config")])
                .try_for_each(|name| self.keep(name))?;
            entry
                .as_object_mut()
                .ok_or_else(|| Error::malformed("its manifest.json is malformed"))?
                .insert("Layers".into(), json!(layers));
        }
        self.files.insert("manifest.json".into(), Source::Bytes(manifest.to_string().into_bytes()));
        Ok(())
    }

    fn write_tar(&self, output: &mut dyn Write) -> Result<()> {
        let mut tar = tar::Builder::new(output);
        let folders = self.files.keys().flat_map(|name| Path::new(name).ancestors().skip(1));
        let folders =
            BTreeSet::from_iter(folders.filter(|folder| *folder != "").map(PathBuf::from));
        let entries = folders
            .into_iter()
            .map(|folder| (folder, None))
            .chain(self.files.iter().map(|(name, source)| (name.into(), Some(source))));
        for (name, source) in entries {
            let mut header = tar::Header::new_gnu();
            let len = source.map_or(0, Source::len);
            header.set_entry_type(if source.is_some() {
                tar::EntryType::Regular
            } else {
                tar::EntryType::Directory
            });
            header.set_mode(if source.is_some() { 0o644 } else { 0o755 });
            header.set_size(len);
            [tar::Header::set_uid, tar::Header::set_gid, tar::Header::set_mtime]
                .iter()
                .for_each(|set| set(&mut header, 0));
            tar.append_data(&mut header, name, io::empty())?;
            source.map_or(Ok(()), |source| source.write(tar.get_mut()))?;
            tar.get_mut().write_all(&vec![0; (len.wrapping_neg() % 512) as usize])?;
        }
        Ok(tar.into_inner()?.flush()?)
    }
}
