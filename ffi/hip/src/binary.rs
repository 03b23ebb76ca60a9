//! A split binary in this process, and whether its modules can wait for their first use.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Weak};

use hashbrown::HashSet;
use kpack_base::sys::{ForkSafeMutex, binary_containing};
use kpack_base::{Error, ErrorKind, env};
use kpack_core::marker::Marker;
use kpack_load::Loader;

use crate::image::Image;
use crate::report;

const EAGER_VARIABLE: &str = "ROCM_KPACK_HIP_EAGER";

#[derive(Debug)]
pub(crate) struct Binary {
    pub image: Image,
    /// Absolute, since the program may change its folder before the first launch.
    pub path: PathBuf,
    /// Whether every module loads as it is registered.
    pub is_eager: bool,
    /// Whether the calls of binaries without the shim reach it too.
    pub sees_every_call: bool,
    pub has_managed: bool,
    /// It holds the binary's archives.
    pub loader: Arc<Loader>,
    /// The targets that those are for.
    pub targets: Vec<String>,
    /// The addresses of its exports that are not weak.
    strong_addresses: HashSet<usize>,
    strong_names: HashSet<Box<[u8]>>,
    /// Each GPU and kind of failure that the user has been told of.
    explained: ForkSafeMutex<Vec<(String, ErrorKind)>>,
}

impl Binary {
    /// # Safety
    /// The binary's constructor is running, and `marker` is its marker.
    pub unsafe fn new(image: Image, marker: usize, sees_every_call: bool) -> Self {
        // SAFETY: the caller's promise.
        let contents = unsafe { image.contents() };
        let mut strong_addresses = HashSet::new();
        let mut strong_names = HashSet::new();
        let mut has_managed = false;
        for symbol in contents.symbols() {
            match symbol.address {
                Some(address) if !symbol.is_weak => {
                    strong_addresses.insert(address);
                    strong_names.insert(symbol.name.into());
                }
                Some(_) => {}
                None => has_managed |= symbol.name.ends_with(b"RegisterManagedVar"),
            }
        }
        let is_eager = env::flag(EAGER_VARIABLE) || !sees_every_call;
        let path = match image.name.to_bytes() {
            b"" => {
                binary_containing(marker).map(|(path, _)| path).or_else(|_| std::env::current_exe())
            }
            name => path::absolute(OsStr::from_bytes(name)),
        };
        let path = path.unwrap_or_default();
        // SAFETY: the caller's promise.
        let (loader, targets) = hold(unsafe { marker_at(marker) }.unwrap_or_default(), &path);
        Self {
            image,
            path,
            is_eager,
            sees_every_call,
            has_managed,
            loader,
            targets,
            strong_addresses,
            strong_names,
            explained: ForkSafeMutex::default(),
        }
    }

    /// Whether another binary can name this kernel or variable without registering it too. An
    /// interpreter could then hand it to a function that it found before the shim was there. A
    /// program that uses one may own its address.
    pub fn exports(&self, address: usize, name: &[u8]) -> bool {
        if self.image.contains(address) {
            self.strong_addresses.contains(&address)
        } else {
            self.strong_names.contains(name)
        }
    }

    /// Says why a GPU has no code. A binary's other modules mostly have the same reason.
    pub fn explain(&self, gpu: &str, error: &Error) {
        let failure = (gpu.to_owned(), error.kind());
        let is_new = self.explained.with(|explained| {
            let is_new = !explained.contains(&failure);
            if is_new {
                explained.push(failure);
            }
            is_new
        });
        if is_new {
            report::print(error);
        }
    }
}

/// # Safety
/// A marker is at this address, and stays there.
pub(crate) unsafe fn marker_at<'a>(address: usize) -> kpack_core::Result<&'a [u8]> {
    // SAFETY: the caller's promise; `measure` asks for no byte past the marker's end.
    let first = |len| unsafe { std::slice::from_raw_parts(address as *const u8, len) };
    Marker::measure(first).map(first)
}

/// Binaries share a loader, and so the tables of their archives, until one is upgraded.
fn hold(marker: &[u8], binary: &Path) -> (Arc<Loader>, Vec<String>) {
    static LATEST: ForkSafeMutex<Weak<Loader>> = ForkSafeMutex::new(Weak::new());
    let latest = LATEST.with(|latest| latest.upgrade());
    let held =
        latest.and_then(|loader| loader.hold(marker, binary).map(|targets| (loader, targets)));
    held.unwrap_or_else(|| {
        let loader = Arc::new(Loader::without_descriptors());
        LATEST.with(|latest| *latest = Arc::downgrade(&loader));
        let targets = loader.hold(marker, binary).unwrap_or_default();
        (loader, targets)
    })
}
