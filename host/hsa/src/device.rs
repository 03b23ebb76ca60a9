//! Whether this process may use the driver's device files.

use std::fs::OpenOptions;
use std::io;

use kpack_base::Error;

/// The compute driver's device.
pub const KFD: &str = "/dev/kfd";

/// Why a device cannot be used, and what to do.
#[derive(Debug)]
pub struct Unusable {
    /// The cause.
    pub error: Error,
    /// What to do about it.
    pub hint: &'static str,
}

/// Opens a device as the runtime does, and closes it.
pub fn probe(path: &str) -> Result<(), Unusable> {
    let Err(error) = OpenOptions::new().read(true).write(true).open(path) else { return Ok(()) };
    let (cause, hint) = match error.kind() {
        io::ErrorKind::NotFound if cfg!(not(target_os = "linux")) => {
            ("there is no AMD GPU driver for HSA".to_owned(), "HSA runs only on Linux")
        }
        io::ErrorKind::NotFound => (
            match path {
                KFD => format!("there is no AMD GPU driver: {path} does not exist"),
                _ => format!("{path} does not exist"),
            },
            "load the amdgpu kernel module; a container needs --device /dev/kfd --device /dev/dri",
        ),
        io::ErrorKind::PermissionDenied => (
            format!("{path} does not open: {error}"),
            "join the group that owns it, normally render or video, and log in again",
        ),
        _ => (format!("{path} does not open: {error}"), "look for amdgpu's messages in dmesg"),
    };
    Err(Unusable { error: Error::new(Error::from(error).kind(), cause), hint })
}
