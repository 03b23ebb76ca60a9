//! What an install was unpacked from, if it is no ordinary folder or file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::output::WorkFolder;
use kpack_base::{Progress, Result};

use crate::image::{self, Store};
use crate::wheel;

/// The owner of a temporary tree.
#[derive(Debug)]
pub(crate) enum Source {
    Wheel(wheel::unpacked::Unpacked),
    /// One image, or several side by side in numbered folders.
    Images {
        images: Vec<image::Unpacked>,
        root: PathBuf,
        name: PathBuf,
    },
}

impl Source {
    /// `None` for what is read as it lies.
    pub fn of(path: &Path, progress: &Progress) -> Result<Option<Self>> {
        if let Some(wheel) = wheel::unpacked::Unpacked::of(path, progress)? {
            return Ok(Some(Self::Wheel(wheel)));
        }
        let Some(store) = Store::open(path, progress)? else { return Ok(None) };
        if store.images.len() == 1 {
            return Self::of_image(&store, 0, progress).map(Some);
        }
        let folder = Arc::new(WorkFolder::scratch()?);
        let root = folder.path().join("root");
        let unpack =
            |at| image::Unpacked::new(&store, at, &folder, root.join(folder_of(at)), progress);
        let images = (0..store.images.len()).map(unpack).collect::<Result<_>>()?;
        Ok(Some(Self::Images { images, root, name: path.to_owned() }))
    }

    pub fn of_image(store: &Arc<Store>, position: usize, progress: &Progress) -> Result<Self> {
        let folder = Arc::new(WorkFolder::scratch()?);
        let root = folder.path().join("root");
        let images = vec![image::Unpacked::new(store, position, &folder, root.clone(), progress)?];
        let name = if store.images.len() == 1 {
            store.path.clone()
        } else {
            store.path.join(folder_of(position))
        };
        Ok(Self::Images { images, root, name })
    }

    /// `None` also for several.
    pub fn image(&self) -> Option<&image::Unpacked> {
        match self {
            Self::Images { images, .. } if images.len() == 1 => images.first(),
            _ => None,
        }
    }

    /// The store, and the digest of each image that it only names. The first image speaks for all.
    pub fn absent_images(&self) -> Vec<(&Path, &String)> {
        let Self::Images { images, .. } = self else { return Vec::new() };
        let stores = images.iter().filter(|image| image.position == 0).map(|image| &image.store);
        stores.flat_map(|store| store.absent.iter().map(|digest| (&*store.path, digest))).collect()
    }

    pub fn root(&self) -> &Path {
        match self {
            Self::Wheel(wheel) => wheel.root(),
            Self::Images { root, .. } => root,
        }
    }

    /// What messages call a file of the tree: the user's path, and then the member's.
    pub fn name_of(&self, file: &Path) -> PathBuf {
        match self {
            Self::Wheel(wheel) => wheel.name_of(file),
            Self::Images { root, name, .. } => file
                .strip_prefix(root)
                .map_or(file.to_owned(), |rest| name.iter().chain(rest).collect()),
        }
    }
}

fn folder_of(position: usize) -> String {
    format!("image-{}", position + 1)
}
