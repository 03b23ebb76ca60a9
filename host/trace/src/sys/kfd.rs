//! The amdkfd driver's event descriptors.
//!
//! Opening and sending them allocates nothing, since a child does both between `fork` and `exec`.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, FdFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

const GET_VERSION: u32 = 0x8008_4b01;
const SMI_EVENTS: u32 = 0xc008_4b1f;
/// Events 1 to 14. Bit 63, for every process, stays off.
const EVERY_EVENT: u64 = 0x3fff;

/// `/dev/kfd`, opened by this very process: an inherited one answers nothing.
#[derive(Debug)]
pub struct Driver(OwnedFd);

impl Driver {
    pub fn open() -> io::Result<Self> {
        // SAFETY: the path is a C string.
        let descriptor =
            unsafe { libc::open(c"/dev/kfd".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: it was just opened, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor) }))
    }

    fn request(&self, request: u32, mut words: [u32; 2]) -> io::Result<[u32; 2]> {
        // SAFETY: both requests read and write exactly two 32-bit words.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, words.as_mut_ptr()) } {
            0 => Ok(words),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The major and minor version of the driver's interface.
    pub fn version(&self) -> io::Result<[u32; 2]> {
        self.request(GET_VERSION, [0; 2])
    }

    /// A descriptor that delivers one GPU's events for the calling process, whoever reads it.
    pub fn events(&self, gpu_id: u32) -> io::Result<File> {
        let [_, descriptor] = self.request(SMI_EVENTS, [gpu_id, u32::MAX])?;
        let descriptor = i32::try_from(descriptor).map_err(|_| Errno::BADF)?;
        // SAFETY: the driver has just made this descriptor for us.
        let mut events = unsafe { File::from_raw_fd(descriptor) };
        rustix::io::fcntl_setfd(&events, FdFlags::CLOEXEC)?;
        events.write_all(&EVERY_EVENT.to_ne_bytes())?;
        Ok(events)
    }
}

/// Sends a descriptor, or the error that stands in its place.
pub fn send(socket: impl AsFd, events: io::Result<File>) -> io::Result<()> {
    let code = events.as_ref().err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EIO));
    let descriptor = events.as_ref().ok().map(AsFd::as_fd);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    rustix::net::sendmsg(
        socket,
        &[IoSlice::new(&code.to_ne_bytes())],
        &mut control,
        SendFlags::DONTWAIT,
    )?;
    Ok(())
}

/// Takes what [`send`] has sent already.
pub fn receive(socket: impl AsFd) -> io::Result<File> {
    let mut code = [0; 4];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut code)], &mut control, flags)?;
    match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut sent)) => sent.next().map(File::from),
        _ => None,
    }
    .ok_or_else(|| io::Error::from_raw_os_error(i32::from_ne_bytes(code)))
}

/// Waits until some descriptor can be read, and tells of each whether it can.
pub fn wait<'a>(descriptors: impl Iterator<Item = BorrowedFd<'a>>) -> io::Result<Vec<bool>> {
    let mut polled: Vec<_> =
        descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
    Ok(polled.iter().map(|descriptor| !descriptor.revents().is_empty()).collect())
}

/// The driver's reads never block; this makes sure of it.
pub fn never_block(events: &File) -> io::Result<()> {
    Ok(rustix::fs::fcntl_setfl(events, rustix::fs::OFlags::NONBLOCK)?)
}
