//! Hands any bytes to a decoder, as the one frame of an archive that has no checksum to stop them.

use kpack_core::archive::{Archive, Header, Workspace};

/// What the no-heap reader makes of `frame`, said to decode to `size` bytes.
pub fn decode(scheme: &str, frame: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut toc = b"\x82\xa3toc\x81\xa1k\x81\xa1t\x84".to_vec();
    let fields = [
        ("ordinal", 0),
        ("original_size", size),
        ("frame_offset", Header::LEN),
        ("frame_size", frame.len()),
    ];
    let text = |text: &str| [&[0xa0 + text.len() as u8], text.as_bytes()].concat();
    for (name, value) in fields {
        toc.extend([&text(name)[..], &[0xcf], &(value as u64).to_be_bytes()].concat());
    }
    toc.extend([text("compression_scheme"), text(scheme)].concat());
    let header = Header::encode((Header::LEN + frame.len()) as u64, &toc, true);
    let bytes = [&header, frame, &toc].concat();
    let mut archive = Archive::from_slice(&bytes).expect("the archive around the frame is sound");
    let entry = archive.toc().find("k", "t").expect("it has its entry");
    archive.load_with(&entry, &mut vec![0; size], &mut Workspace::new()).ok().map(<[u8]>::to_vec)
}
