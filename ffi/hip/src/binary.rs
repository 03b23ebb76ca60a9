//! A split binary in this process, and whether its modules can wait for their first use.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};

use hashbrown::HashSet;
use kpack_base::sys::{ForkSafeMutex, binary_containing};
use kpack_base::{Error, ErrorKind, env};
use memchr::memmem;

use crate::image::{Contents, Image};
use crate::report;

const EAGER_VARIABLE: &str = "ROCM_KPACK_HIP_EAGER";

#[derive(Debug)]
pub(crate) struct Binary {
    pub image: Image,
    /// Absolute, since the program may change its folder before the first launch.
    pub path: PathBuf,
    /// Whether every module loads as it is registered.
    pub is_eager: bool,
    /// The addresses of its exports that are not weak.
    strong_addresses: HashSet<usize>,
    strong_names: HashSet<Box<[u8]>>,
    /// Each GPU and kind of failure that the user has been told of.
    explained: ForkSafeMutex<Vec<(String, ErrorKind)>>,
}

impl Binary {
    /// The binary that holds a wrapper. `is_wrapped` knows the names of the shim's calls.
    ///
    /// # Safety
    /// The binary stays loaded during the call.
    pub unsafe fn holding(wrapper: usize, is_wrapped: fn(&[u8]) -> bool) -> Option<Self> {
        let image = Image::containing(wrapper)?;
        // SAFETY: the caller's promise.
        let contents = unsafe { image.contents() };
        let mut strong_addresses = HashSet::new();
        let mut strong_names = HashSet::new();
        let mut finds_functions = false;
        for symbol in contents.symbols() {
            match symbol.address {
                Some(address) if !symbol.is_weak => {
                    strong_addresses.insert(address);
                    strong_names.insert(symbol.name.into());
                }
                Some(_) => {}
                None => finds_functions |= matches!(symbol.name, b"dlsym" | b"dlvsym"),
            }
        }
        let is_eager =
            env::flag(EAGER_VARIABLE) || finds_functions && names_a_call(contents, is_wrapped);
        let path = match image.name.to_bytes() {
            b"" => binary_containing(wrapper)
                .map(|(path, _)| path)
                .or_else(|_| std::env::current_exe()),
            name => path::absolute(OsStr::from_bytes(name)),
        };
        let path = path.unwrap_or_default();
        Some(Self {
            image,
            path,
            is_eager,
            strong_addresses,
            strong_names,
            explained: ForkSafeMutex::default(),
        })
    }

    /// Whether another binary can name this kernel or variable without registering it too, and so
    /// could hand it to HIP behind the shim's back. A program that uses one may own its address.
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

/// Whether a string constant ends with the name of a call, as an argument of `dlsym` would.
fn names_a_call(contents: Contents<'_>, is_wrapped: fn(&[u8]) -> bool) -> bool {
    const LONGEST_NAME: usize = 64;
    contents.constants().into_iter().any(|constants| {
        memmem::find_iter(constants, b"hip").any(|start| {
            let rest = &constants[start..constants.len().min(start + LONGEST_NAME)];
            memchr::memchr(0, rest).is_some_and(|end| is_wrapped(&rest[..end]))
        })
    })
}
