//! For files with no stamps: whether a binary and its code objects name the same kernels.
//!
//! A binary registers each kernel with HIP by a string, and exports a launch stub for most.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_base::input::Input;
use kpack_binary::Linkage;
use kpack_core::code_object::CodeObject;
use kpack_install::Install;
use kpack_install::outcome::EntryId;

const STUB: &str = "__device_stub__";

#[derive(Default)]
pub(super) struct NameCheck {
    /// The binary that was last asked about, since its GPUs come in a row.
    host: Option<Host>,
}

struct Host {
    path: PathBuf,
    bytes: Vec<u8>,
    /// The kernels that it exports with their launch stubs.
    launched: Vec<String>,
}

impl Host {
    fn read(path: &Path) -> Result<Self> {
        let input = Input::open(path)?;
        let linkage = Linkage::read(&input)?;
        let exports: HashSet<_> = linkage.iter().flat_map(Linkage::exports).collect();
        let mut launched: Vec<_> = exports
            .iter()
            .flat_map(|name| kernels_of_stub(name))
            .filter(|name| exports.contains(name.as_str()))
            .collect();
        launched.sort();
        Ok(Self { path: path.to_owned(), bytes: input.read(0..input.len())?, launched })
    }

    /// The first of some names that is no string of the binary.
    fn lacks<'a>(&self, names: &'a HashSet<String>) -> Option<&'a String> {
        let mut unseen: HashSet<_> = names.iter().map(String::as_bytes).collect();
        for text in self.bytes.split(|&byte| byte == 0).filter(|text| !text.is_empty()) {
            unseen.remove(text);
        }
        // A linker may store a string as the end of a longer one, or right after other data.
        let mut rest: Vec<_> =
            names.iter().filter(|name| unseen.contains(name.as_bytes())).collect();
        rest.sort();
        rest.into_iter().find(|name| {
            memchr::memmem::find(&self.bytes, format!("{name}\0").as_bytes()).is_none()
        })
    }
}

/// The names that a launch stub's kernel may have. In a mangled name, a length precedes the word.
fn kernels_of_stub(symbol: &str) -> Vec<String> {
    let Some((before, after)) = symbol.split_once(STUB) else { return Vec::new() };
    if before.is_empty() {
        return vec![after.to_owned()];
    }
    let with_digits = |count: usize| {
        let (scope, length) = before.split_at_checked(before.len().checked_sub(count)?)?;
        Some(format!("{scope}{}{after}", length.parse::<usize>().ok()?.checked_sub(STUB.len())?))
    };
    (2..=3).filter_map(with_digits).collect()
}

impl NameCheck {
    /// How a binary and the objects that it would load on one GPU disagree, if they do.
    pub fn disagreement(
        &mut self,
        install: &Install,
        binary: &Path,
        entries: &[&EntryId],
    ) -> Result<Option<String>> {
        let mut defined = HashSet::new();
        for EntryId { archive, key, target } in entries {
            let object = install.open_archive(archive)?.fetch(key, target)?;
            // The report has a note on an object of a version that this release cannot read.
            let Ok(metadata) = CodeObject::parse(&object).and_then(|code| code.metadata()) else {
                return Ok(None);
            };
            defined.extend(
                metadata
                    .kernels()
                    .filter(|kernel| kernel.kind == "normal")
                    .map(|kernel| kernel.name.to_owned()),
            );
        }
        let host = match self.host.take() {
            Some(host) if host.path == binary => self.host.insert(host),
            _ => self.host.insert(Host::read(binary)?),
        };
        if let Some(kernel) = host.launched.iter().find(|kernel| !defined.contains(*kernel)) {
            return Ok(Some(format!(
                "it registers the kernel {kernel}, which its archives' code lacks"
            )));
        }
        Ok(host.lacks(&defined).map(|kernel| {
            format!("its archives' code has the kernel {kernel}, which it never registers")
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_names_its_kernel() {
        assert_eq!(kernels_of_stub("__device_stub__saxpy"), ["saxpy"]);
        assert_eq!(kernels_of_stub("_Z20__device_stub__saxpyfPf"), ["_Z5saxpyfPf"]);
        assert!(
            kernels_of_stub("_ZN3ns120__device_stub__saxpyEv")
                .contains(&"_ZN3ns15saxpyEv".to_owned())
        );
        assert!(kernels_of_stub("saxpy").is_empty());
    }
}
