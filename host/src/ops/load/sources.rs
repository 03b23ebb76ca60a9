//! Which code objects of a PATH go onto a GPU.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kpack_base::{Error, ErrorKind, InFile, Result};
use kpack_core::target::Target;
use kpack_hsa::{Code, Gpu, SplitBinary, no_code};
use kpack_install::objects::Object;
use kpack_install::targets::TargetId;
use kpack_install::{Found, Install, Kind};

/// One key, for one GPU.
pub(super) enum Item<'a> {
    /// The file that it comes from, and how to read it.
    Code(&'a Path, &'a mut dyn FnMut() -> Result<Code>),
    /// A binary's bundle with no code for the GPU. HIP could not run that binary there.
    Missing(Error),
    /// An archive's key with no code for the GPU. Archives may have keys that only some GPUs need.
    NotNeeded(Error),
}

/// The targets of one key, each with the first file that has it.
type Offer = BTreeMap<String, PathBuf>;

/// A key, after the binary that it belongs to. All archives share their keys, so they have none.
type Owned = (Option<PathBuf>, String);

pub(super) struct Sources<'a> {
    install: &'a Install,
    split: Vec<SplitBinary>,
    others: Vec<&'a Found>,
    offers: BTreeMap<Owned, Offer>,
    key: Option<String>,
}

fn owned(object: &Object<'_>) -> Owned {
    let is_archive = object.found.is_some_and(|file| file.kind == Kind::Archive);
    ((!is_archive).then(|| object.file.to_owned()), object.key.to_owned())
}

fn best<'a>(offer: &'a Offer, gpu: &Target<'_>) -> Option<(&'a str, &'a Path)> {
    let ranked = offer.iter().filter_map(|(target, file)| {
        let preference = gpu.preference(target.parse::<TargetId>().ok()?.as_str())?;
        Some((preference, target.as_str(), file.as_path()))
    });
    ranked.max().map(|(_, target, file)| (target, file))
}

impl<'a> Sources<'a> {
    /// Lists what is there, or only `key`, without reading any code.
    pub fn list(install: &'a Install, key: Option<String>) -> Result<Self> {
        install.check_readable()?;
        let mut sources =
            Self { install, split: Vec::new(), others: Vec::new(), offers: BTreeMap::new(), key };
        for file in &install.files {
            match file.kind {
                Kind::Split => sources.split.push(SplitBinary::open(file.path())?),
                Kind::Archive | Kind::Fat | Kind::Bundle => sources.others.push(file),
                _ if install.is_tree => {}
                _ => sources.others.push(file),
            }
        }
        let followed: BTreeSet<_> =
            sources.wrappers().map(|(binary, index)| binary.key(index)).collect();
        for file in &sources.others {
            install.objects_in(file, &mut |object| {
                let is_wanted = sources.key.as_ref().is_none_or(|key| key == object.key);
                if is_wanted && !(file.kind == Kind::Archive && followed.contains(object.key)) {
                    let offer = sources.offers.entry(owned(&object)).or_default();
                    offer.entry(object.target.to_owned()).or_insert_with(|| file.path());
                }
                Ok(())
            })?;
        }
        let cause = match &sources.key {
            _ if !followed.is_empty() || !sources.offers.is_empty() => return Ok(sources),
            Some(key) => format!("there is no key {key}; `kpack list` shows the keys"),
            None => "there are no code objects".to_owned(),
        };
        Err(Error::new(ErrorKind::KernelNotFound, cause).in_file(&install.path))
    }

    fn wrappers(&self) -> impl Iterator<Item = (&SplitBinary, u32)> {
        let all =
            self.split.iter().flat_map(|binary| binary.indices().map(move |index| (binary, index)));
        all.filter(|(binary, index)| self.key.as_ref().is_none_or(|key| *key == binary.key(*index)))
    }

    /// Visits each key once. A split binary's miss shows only when its code is read.
    pub fn visit(
        &self,
        gpu: &Gpu<'_>,
        visit: &mut dyn FnMut(Item<'_>) -> Result<()>,
    ) -> Result<()> {
        for (binary, index) in self.wrappers() {
            visit(Item::Code(binary.path(), &mut || binary.code(index, gpu)))?;
        }
        let own = Target::parse(gpu.target())?;
        let mut chosen = BTreeMap::new();
        for (id @ (binary, key), offer) in &self.offers {
            if let Some(best) = best(offer, &own) {
                chosen.insert(id, best);
                continue;
            }
            let error = no_code(key, gpu, offer.keys().map(String::as_str));
            visit(match binary {
                Some(binary) => Item::Missing(error.in_file(binary)),
                None => Item::NotNeeded(error),
            })?;
        }
        let needed: BTreeSet<_> = chosen.values().map(|&(_, file)| file).collect();
        for found in self.others.iter().filter(|found| needed.contains(&*found.path())) {
            self.install.objects_in(found, &mut |object| {
                let file = object.file;
                if chosen.get(&owned(&object)) != Some(&(object.target, file)) {
                    return Ok(());
                }
                let read = &mut || Code::new(object.key, (object.read)()?).in_file(file);
                visit(Item::Code(file, read))
            })?;
        }
        Ok(())
    }
}
