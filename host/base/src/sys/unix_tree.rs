//! What copying a tree needs on Unix.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
pub use std::os::unix::fs::symlink;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use super::Readers;

/// In such a folder, only a file's owner may remove it.
const STICKY: u32 = 0o1000;

/// Tells one file from every other, whatever its names are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    /// The number of its file system.
    pub fn device(self) -> u64 {
        self.device
    }
}

/// A file's identity.
pub fn file_id(file: &Metadata) -> Option<FileId> {
    Some(FileId { device: file.dev(), inode: file.ino() })
}

/// A file's mode, and the numbers of its owner and group.
pub fn mode_and_owner(file: &Metadata) -> [u32; 3] {
    [file.mode() & 0o7777, file.uid(), file.gid()]
}

/// Sets a folder's mode, whatever the umask is.
pub fn set_folder_mode(folder: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(mode))
}

/// How many names a file has.
pub fn link_count(file: &Metadata) -> u64 {
    file.nlink()
}

/// Fails if anything has that name, so it is safe in a folder that others can write.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).create(path)
}

/// Fails if anything has that name. The umask may take more readers away.
pub fn create_file(path: &Path, readers: Readers) -> io::Result<File> {
    let mode = 0o600 | readers.0 | readers.0 >> 1;
    OpenOptions::new().read(true).write(true).create_new(true).mode(mode).open(path)
}

/// Lets the owner fill a folder that is to be read-only.
pub fn make_writable(folder: &Path) -> io::Result<()> {
    match folder.metadata()?.mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(folder, Permissions::from_mode(mode | 0o700)),
    }
}

/// Whether both describe one file.
pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Gives a file as much of another's owner and group as this process may.
pub fn copy_owner(file: &File, original: &Metadata) {
    let group = Some(original.gid());
    let _ = fchown(file, Some(original.uid()), group).or_else(|_| fchown(file, None, group));
}

/// Gives a file another's mode. Set-uid, set-gid and a group's rights must not pass to another user
/// or group.
pub fn copy_mode(file: &File, original: &Metadata) -> io::Result<()> {
    let own = file.metadata()?;
    let mut mode = original.mode();
    if own.uid() != original.uid() {
        mode &= !0o4000;
    }
    if own.gid() != original.gid() {
        let of_both = mode & mode >> 3 & 0o7;
        mode = mode & !0o2077 | of_both << 3 | of_both;
    }
    set_mode(file, mode)
}

/// The same for a folder.
pub fn copy_folder_mode(folder: &Path, original: &Metadata) -> io::Result<()> {
    copy_mode(&File::open(folder)?, original)
}

/// Makes a new folder or file belong to those who own the folder `model`. Everyone who gets as far
/// may read it, and only they may change it who could replace it anyway.
pub fn hand_over(new: &File, model: &Metadata) -> io::Result<()> {
    copy_owner(new, model);
    let own = new.metadata()?;
    let is_shared = own.is_dir() && own.gid() == model.gid() && model.mode() & STICKY == 0;
    set_mode(new, 0o755 | if is_shared { model.mode() & 0o2020 } else { 0 })
}

/// Takes a file's rights from all but these readers and its owner.
pub fn restrict(file: &File, readers: Readers) -> io::Result<()> {
    if readers == Readers::ALL {
        return Ok(());
    }
    set_mode(file, file.metadata()?.mode() & (0o7700 | readers.0 | readers.0 >> 1 | readers.0 >> 2))
}

/// Takes away the right to run a file.
pub fn make_data(file: &File) -> io::Result<()> {
    set_mode(file, file.metadata()?.mode() & 0o666)
}

/// Gives a file these permission bits, whatever the umask is.
pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

/// Whether a program runs as its owner or group.
pub fn is_set_id(file: &Metadata) -> bool {
    file.mode() & 0o6000 != 0
}

/// Who may read a file, or enter a folder, and could still if it belonged to this process's group.
pub fn readers(file: &Metadata) -> Readers {
    let bits = Readers(if file.is_dir() { file.mode() << 2 } else { file.mode() } & 0o044);
    // SAFETY: takes no argument, and cannot fail.
    if bits == Readers::ALL || file.gid() == unsafe { libc::getegid() } {
        bits
    } else {
        Readers::NONE
    }
}

/// Lets these readers into a folder, whatever the umask was when it was made.
pub fn admit_readers(folder: &Path, readers: Readers) -> io::Result<()> {
    let mode = folder.metadata()?.mode();
    let wanted = mode | readers.0 | readers.0 >> 2;
    if wanted == mode {
        Ok(())
    } else {
        fs::set_permissions(folder, Permissions::from_mode(wanted))
    }
}

/// Whether this process may change a file's mode.
pub fn is_own(file: &Metadata) -> bool {
    // SAFETY: takes no argument, and cannot fail.
    let user = unsafe { libc::geteuid() };
    user == 0 || user == file.uid()
}

/// Fails unless this process may add a name to a folder, or take away that of `existing`.
pub fn check_writable(folder: &Path, existing: Option<&Metadata>) -> io::Result<()> {
    let name = std::ffi::CString::new(folder.as_os_str().as_encoded_bytes())?;
    let rights = libc::W_OK | libc::X_OK;
    // SAFETY: `name` is a live C string.
    if unsafe { libc::faccessat(libc::AT_FDCWD, name.as_ptr(), rights, libc::AT_EACCESS) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let folder = folder.metadata()?;
    if folder.mode() & STICKY != 0 && !is_own(&folder) && !existing.is_none_or(is_own) {
        return Err(io::Error::from_raw_os_error(libc::EPERM));
    }
    Ok(())
}
