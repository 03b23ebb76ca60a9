//! Who may read and own what is written.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use kpack_base::sys::{self, Readers};

/// The attribute that holds a file's access control list.
const ACL: &str = "system.posix_acl_access";

/// Who may read an archive or a shim.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Those who may read the binaries that need it.
    pub readers: Readers,
    /// That binary, if it is changed in place. The new file is then its owner's too.
    pub in_place: Option<PathBuf>,
}

/// Who may read a copy of a file, or of what it holds.
pub fn readers(path: &Path, file: &Metadata) -> Readers {
    match sys::readers(file) {
        // With an access control list, the group's bits are only a mask over its entries.
        readers if readers != Readers::ALL && has_attribute(path, ACL) => Readers::NONE,
        readers => readers,
    }
}

/// The same for a file of `input`, counting the folders inside that. A wheel stands for its members.
pub fn readers_within(input: &Path, file: &Path) -> Readers {
    let folders = file.ancestors().skip(1);
    let folders = folders.take_while(|folder| folder.starts_with(input) && *folder != input);
    let way = [file].into_iter().chain(folders).chain(input.is_file().then_some(input));
    let each = way.filter_map(|path| Some(readers(path, &path.metadata().ok()?)));
    each.fold(Readers::ALL, |all, own| all & own)
}

/// Who may read all of these files.
pub fn common_readers(files: impl IntoIterator<Item: AsRef<Path>>) -> Readers {
    let each = files.into_iter().map(|file| readers_within(file.as_ref(), file.as_ref()));
    each.fold(Readers::ALL, |all, own| all & own)
}

/// Gives a new version of a file all of its extended attributes.
pub(super) fn copy_attributes(from: &Path, to: &Path) -> io::Result<()> {
    copy_where(from, to, |_| true)
}

/// Gives a file only another's access control list.
pub(super) fn copy_acl(from: &Path, to: &Path) -> io::Result<()> {
    copy_where(from, to, |name| name == ACL)
}

/// Whether a program gets rights from its file, as `setcap` gives them.
pub fn has_capabilities(path: &Path) -> bool {
    has_attribute(path, "security.capability")
}

#[cfg(unix)]
fn has_attribute(path: &Path, name: &str) -> bool {
    xattr::get_deref(path, name).is_ok_and(|value| value.is_some())
}

#[cfg(unix)]
fn copy_where(from: &Path, to: &Path, test: fn(&std::ffi::OsStr) -> bool) -> io::Result<()> {
    // A new file has inherited its folder's default list, which may admit others.
    let _ = xattr::remove(to, ACL);
    // A file system may have no such attributes at all.
    for name in xattr::list_deref(from).into_iter().flatten().filter(|name| test(name)) {
        if let Some(value) = xattr::get_deref(from, &name)?
            && xattr::get(to, &name)?.as_ref() != Some(&value)
        {
            xattr::set(to, &name, &value)?;
        }
    }
    Ok(())
}

#[cfg(not(unix))]
fn has_attribute(_: &Path, _: &str) -> bool {
    false
}

#[cfg(not(unix))]
fn copy_where(_: &Path, _: &Path, _: fn(&std::ffi::OsStr) -> bool) -> io::Result<()> {
    Ok(())
}

/// A file's extended attributes, in the order of their names.
pub fn extended_attributes(path: &Path) -> std::io::Result<Vec<(std::ffi::OsString, Vec<u8>)>> {
    #[cfg(unix)]
    {
        let names = std::collections::BTreeSet::from_iter(xattr::list(path).into_iter().flatten());
        let read = |name| {
            Ok((xattr::get(path, &name)?.unwrap_or_default(), name))
                .map(|(value, name)| (name, value))
        };
        names.into_iter().map(read).collect()
    }
    #[cfg(not(unix))]
    path.metadata().map(|_| Vec::new())
}
