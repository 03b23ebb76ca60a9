//! The system-call boundary: what differs between operating systems.

mod buffer;
mod limits;
mod lock;
#[cfg(unix)]
mod mapping;
#[cfg(unix)]
mod maps;
mod readers;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
mod unix_disk;
#[cfg(unix)]
mod unix_tree;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
mod windows_tree;

pub use buffer::zero_fill;
pub use limits::{address_space_left, open_file_limit};
pub use lock::ForkSafeMutex;
#[cfg(unix)]
pub use mapping::Mapping;
#[cfg(unix)]
pub use maps::{binary_containing, library_name};
pub use readers::Readers;
#[cfg(unix)]
pub use unix::*;
#[cfg(unix)]
pub use unix_disk::*;
#[cfg(unix)]
pub use unix_tree::*;
#[cfg(windows)]
pub use windows::*;
#[cfg(windows)]
pub use windows_tree::*;

/// What all names of a file share, if it has several.
pub fn shared_file_id(file: &std::fs::Metadata) -> Option<FileId> {
    file_id(file).filter(|_| link_count(file) > 1)
}
