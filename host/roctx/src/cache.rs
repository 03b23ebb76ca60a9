//! The folder that keeps a built library, or the record of a failed build.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kpack_base::sys;

use super::failure::BuildFailure;
use super::sources::Sources;
use super::trust;

/// The files of one tag, in a folder that no other user can write.
pub(super) struct Cache {
    pub library: PathBuf,
    pub failure_file: PathBuf,
    pub build_folder: PathBuf,
    lock: PathBuf,
}

/// The right to change the cache. It also ends with the process, so none goes stale.
pub(super) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough if another thread has forked meanwhile.
        let _ = self.0.unlock();
    }
}

impl Cache {
    /// Fails with `NotFound` if the folder does not exist.
    pub fn open(folder: &Path, sources: &Sources) -> io::Result<Self> {
        // Only the checked path is used from here on, so swapping a link gains nothing.
        let folder = folder.canonicalize()?;
        trust::check_private(&folder)?;
        let library = folder.join(sources.library_name());
        Ok(Self {
            failure_file: library.with_extension("build-failed"),
            lock: library.with_extension("lock"),
            build_folder: folder.join(format!("cmake-build-{}", sources.tag)),
            library,
        })
    }

    /// Waits for any other builder of this tag.
    pub fn lock(&self) -> io::Result<Lock> {
        let file = File::options().read(true).append(true).create(true).open(&self.lock)?;
        loop {
            match file.lock() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                locked => return locked.map(|()| Lock(file)),
            }
        }
    }

    /// Replaces the library in one step, so that a reader or a crash finds the old one or the new.
    pub fn install(&self, built: &Path, _: &Lock) -> io::Result<()> {
        trust::forbid_other_writers(built)?;
        File::open(built)?.sync_all()?;
        fs::rename(built, &self.library)
    }

    pub fn failure(&self) -> Option<BuildFailure> {
        let mut text = Vec::new();
        sys::open_without_waiting(&self.failure_file)
            .ok()?
            .take(1 << 16)
            .read_to_end(&mut text)
            .ok()?;
        Some(BuildFailure::parse(&String::from_utf8_lossy(&text)))
    }

    pub fn record_failure(&self, failure: &BuildFailure, _: &Lock) -> io::Result<()> {
        let staged = self.failure_file.with_extension("tmp");
        fs::write(&staged, failure.to_string())?;
        fs::rename(staged, &self.failure_file)
    }

    pub fn clear_failure(&self, _: &Lock) -> io::Result<()> {
        allow_absent(fs::remove_file(&self.failure_file))
    }

    pub fn remove_library(&self, _: &Lock) -> io::Result<()> {
        allow_absent(fs::remove_file(&self.library))
    }

    pub fn remove_build_folder(&self, _: &Lock) -> io::Result<()> {
        allow_absent(fs::remove_dir_all(&self.build_folder))
    }
}

fn allow_absent(removal: io::Result<()>) -> io::Result<()> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn install_replaces_a_stale_shim_but_not_with_an_absent_one() {
        let folder = tempfile::tempdir().unwrap();
        trust::create_private_folder(&folder.path().join("cache")).unwrap();
        let cache = Cache::open(&folder.path().join("cache"), &Sources::of_shim(None)).unwrap();
        let lock = cache.lock().unwrap();
        let built = folder.path().join("built");
        fs::write(&cache.library, "stale").unwrap();
        assert!(cache.install(&built, &lock).is_err());
        assert_eq!(fs::read(&cache.library).unwrap(), b"stale");
        fs::write(&built, "fresh").unwrap();
        cache.install(&built, &lock).unwrap();
        assert_eq!(fs::read(&cache.library).unwrap(), b"fresh");
    }
}
