//! Writing the dense scheme. The best base may be a later object, so all of them wait in a
//! temporary file, filtered and quickly compressed, until the archive is sealed.

mod bases;

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use bases::Sketch;
use kpack_base::input::reserve;
use kpack_base::{Error, ErrorKind, Result, parallel, sys};
use kpack_core::dense;

use super::codec::zstd::{Zstd, decompress};

/// What an object waits in. It only spares the disk.
const QUICK_LEVEL: i32 = 1;
/// Tables of their own would cost a shorter stream more than they save.
const SHORTEST_STREAM: usize = 1 << 10;

/// What the second pass needs to know of an object, besides its bytes.
#[derive(Clone, Debug)]
pub(crate) struct Prepared {
    sketch: Sketch,
    stream_ends: Vec<usize>,
}

/// Only the ends at which a new block pays.
fn filter(object: &[u8]) -> dense::Filtered {
    let dense::Filtered { bytes, mut stream_ends } = dense::filter(object);
    let mut start = 0;
    stream_ends.retain(|&end| {
        end - std::mem::replace(&mut start, end) > SHORTEST_STREAM && end < bytes.len()
    });
    dense::Filtered { bytes, stream_ends }
}

/// The first pass over an object, on any thread. It leaves what is to wait in `room`.
pub(super) fn prepare(zstd: &mut Zstd, object: &[u8], room: &mut Vec<u8>) -> Result<Prepared> {
    let dense::Filtered { bytes, stream_ends } = filter(object);
    zstd.start_streams(QUICK_LEVEL, &[])?;
    zstd.compress_streams(&bytes, &[], room)?;
    Ok(Prepared { sketch: Sketch::of(&bytes, object.len() as u64), stream_ends })
}

/// The whole record of an object that has no base.
pub(super) fn record_alone(zstd: &mut Zstd, object: &[u8], level: i32) -> Result<Vec<u8>> {
    let dense::Filtered { bytes, stream_ends } = filter(object);
    zstd.start_streams(level, &[])?;
    let frame = checked_frame(zstd, &bytes, &stream_ends, &[])?;
    Ok(dense::Record::encode_header(level.clamp(1, 22) as u8, None).chain(frame).collect())
}

/// `zstd` has been started with `prefix`.
fn checked_frame(
    zstd: &mut Zstd,
    filtered: &[u8],
    ends: &[usize],
    prefix: &[u8],
) -> Result<Vec<u8>> {
    let mut frame = Vec::new();
    zstd.compress_streams(filtered, ends, &mut frame)?;
    frame.shrink_to_fit();
    // The filters were verified earlier, so decoding the frame completes the round trip.
    if decompress(&frame, prefix, filtered.len() as u64)? != filtered {
        let cause = "an object did not decode to itself";
        return Err(Error::new(ErrorKind::DecompressionFailed, cause));
    }
    Ok(frame)
}

struct Waiting {
    place: Range<u64>,
    stream_ends: Vec<usize>,
}

/// One thread of the second pass. Objects come to it sorted by their base.
#[derive(Default)]
struct Worker {
    zstd: Zstd,
    /// The base that `zstd` has been started with, and its filtered form.
    started: Option<(Option<usize>, Vec<u8>)>,
}

/// The objects of an archive, numbered as they came.
pub(super) struct Spool {
    file: File,
    waiting: Vec<Waiting>,
    sketches: Vec<Sketch>,
}

/// One object's final frame.
pub(super) struct Frame {
    pub object: usize,
    pub base: Option<usize>,
    pub bytes: Vec<u8>,
}

impl Spool {
    /// The file lies beside the archive, and has no name.
    pub fn beside(archive: &Path) -> Result<Self> {
        let folder = std::path::absolute(archive)?.with_file_name("");
        Ok(Self { file: tempfile::tempfile_in(folder)?, waiting: Vec::new(), sketches: Vec::new() })
    }

    pub fn push(&mut self, bytes: &[u8], prepared: Prepared) -> Result<()> {
        let start = self.waiting.last().map_or(0, |last| last.place.end);
        // On Windows, a positioned read moves the file's position.
        self.file.seek(SeekFrom::Start(start))?;
        self.file.write_all(bytes)?;
        self.waiting.push(Waiting {
            place: start..start + bytes.len() as u64,
            stream_ends: prepared.stream_ends,
        });
        self.sketches.push(prepared.sketch);
        Ok(())
    }

    /// The bytes that were pushed for an object.
    pub fn read(&self, object: usize) -> Result<Vec<u8>> {
        let place = &self.waiting[object].place;
        let mut bytes = Vec::new();
        reserve(&mut bytes, place.end - place.start)?;
        bytes.resize((place.end - place.start) as usize, 0);
        sys::read_exact_at(&self.file, place.start, &mut bytes)?;
        Ok(bytes)
    }

    fn filtered(&self, object: usize) -> Result<Vec<u8>> {
        decompress(&self.read(object)?, &[], self.sketches[object].filtered_size)
    }

    /// Compresses every object, and hands the frames to `write`, each after that of its base.
    pub fn finish(
        &self,
        level: i32,
        threads: usize,
        mut write: impl FnMut(Frame) -> Result<()>,
    ) -> Result<()> {
        let bases = bases::choose(&self.sketches);
        let mut order = Vec::from_iter(0..bases.len());
        order.sort_by_key(|&object| (bases[object].unwrap_or(object), bases[object].is_some()));
        let jobs =
            order.into_iter().map(|object| Ok((object, self.sketches[object].filtered_size)));
        let compress = |Worker { zstd, started }: &mut Worker, object: usize| {
            let base = bases[object];
            let (_, prefix) = match started.take_if(|(earlier, _)| *earlier == base) {
                Some(same) => started.insert(same),
                None => {
                    let prefix =
                        base.map(|base| self.filtered(base)).transpose()?.unwrap_or_default();
                    zstd.start_streams(level, &prefix)?;
                    started.insert((base, prefix))
                }
            };
            let ends = &self.waiting[object].stream_ends;
            let bytes = checked_frame(zstd, &self.filtered(object)?, ends, prefix)?;
            Ok::<_, Error>(Frame { object, base, bytes })
        };
        parallel::map_in_order(threads, jobs, compress, |frame| write(frame?))
    }
}
