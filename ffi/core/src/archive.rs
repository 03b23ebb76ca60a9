//! Opening an archive, picking an entry and decoding it.

use core::ffi::{c_char, c_int, c_void};

use kpack_core::Error;
use kpack_core::archive::{Archive, Entry, Source, Workspace};

use crate::opaque::Opaque;
use crate::pointers::{self, Text, emptied, required};
use crate::status::Status;

/// `kpack_core_read_t`
type Read = unsafe extern "C" fn(*mut c_void, u64, *mut c_void, usize) -> c_int;

// The header's `kpack_core_workspace_t`.
const _: () = assert!(size_of::<Workspace>() <= 1536 * 8);

struct Callback {
    read: Read,
    context: *mut c_void,
    size: u64,
}

impl Source for Callback {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        // SAFETY: the callback's contract is to write only that buffer.
        let mut read = || unsafe {
            (self.read)(self.context, offset, buffer.as_mut_ptr().cast(), buffer.len())
        };
        if read() == 0 { Ok(()) } else { Err(Error::Read) }
    }
}

enum Opened {
    InMemory(Archive<'static>),
    Behind(Archive<'static, Callback>),
}

/// Tells open archives apart: the address of the memory that holds the table of contents.
type Origin = *const u8;

/// `kpack_core_archive_t`
type CArchive = Opaque<(Origin, Opened), 47>;

/// `kpack_core_entry_t`
#[repr(C)]
struct CEntry {
    target: Text,
    buffer_size: usize,
    entry: Opaque<(Origin, Entry<'static>), 15>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_core_open_memory(
    bytes: *const u8,
    size: usize,
    archive: *mut CArchive,
) -> Status {
    Status::of(|| {
        // SAFETY: the header's rules.
        let (archive, bytes) = unsafe { (emptied(archive)?, pointers::items(bytes, size)?) };
        archive.set((bytes.as_ptr(), Opened::InMemory(Archive::from_slice(bytes)?)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_core_open(
    read: Option<Read>,
    context: *mut c_void,
    size: u64,
    toc: *mut c_void,
    toc_size: Option<&mut usize>,
    archive: *mut CArchive,
) -> Status {
    Status::of(|| {
        // SAFETY: the header's rules.
        let archive = unsafe { emptied(archive) }?;
        let toc_size = required(toc_size)?;
        // SAFETY: the header's rules.
        let toc = unsafe { pointers::buffer(toc, *toc_size) }?;
        let mut source = Callback { read: required(read)?, context, size };
        *toc_size = Archive::toc_size(&mut source)?;
        archive.set((toc.as_ptr(), Opened::Behind(Archive::open(source, toc)?)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_core_pick(
    archive: Option<&mut CArchive>,
    key: *const c_char,
    gpu: *const c_char,
    picked: *mut CEntry,
) -> Status {
    Status::of(|| {
        // SAFETY: the header's rules.
        let (picked, key, gpu) =
            unsafe { (emptied(picked)?, pointers::string(key)?, pointers::gpu(gpu)?) };
        let (origin, archive) = required(archive)?.get_mut()?;
        let entry = match archive {
            Opened::InMemory(archive) => archive.best(key, &gpu),
            Opened::Behind(archive) => archive.best(key, &gpu),
        }?;
        picked.buffer_size = match archive {
            Opened::InMemory(archive) => archive.buffer_size(&entry),
            Opened::Behind(archive) => archive.buffer_size(&entry),
        }?;
        picked.target = entry.target.into();
        picked.entry.set((*origin, entry));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_core_decode(
    archive: Option<&mut CArchive>,
    entry: Option<&CEntry>,
    buffer: *mut c_void,
    capacity: usize,
    workspace: *mut Workspace,
    bytes: *mut *const u8,
    size: *mut usize,
) -> Status {
    Status::of(|| {
        // SAFETY: the header's rules. `Workspace::new` is all zeros.
        let (bytes, size, workspace, buffer) = unsafe {
            (
                emptied(bytes)?,
                emptied(size)?,
                emptied(workspace),
                pointers::buffer(buffer, capacity)?,
            )
        };
        let (origin, archive) = required(archive)?.get_mut()?;
        // Another archive's entry would name some other object of this one.
        let (_, entry) =
            required(Some(required(entry)?.entry.get()?).filter(|(its, _)| its == origin))?;
        let object = match (archive, workspace) {
            (Opened::InMemory(archive), Ok(workspace)) => {
                archive.load_with(entry, buffer, workspace)
            }
            (Opened::Behind(archive), Ok(workspace)) => archive.load_with(entry, buffer, workspace),
            (Opened::InMemory(archive), Err(_)) => archive.load(entry, buffer),
            (Opened::Behind(archive), Err(_)) => archive.load(entry, buffer),
        }?;
        (*bytes, *size) = (object.as_ptr(), object.len());
        Ok(())
    })
}
