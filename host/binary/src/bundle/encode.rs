//! Making a bundle: of some entries of another, or of objects from archives.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::thread;

use kpack_base::input::{Input, check_object_size};
use kpack_base::{Refusal, Result};
use kpack_core::bundle::{HIP_ID_PREFIX, Method, encode_table};
use md5::{Digest, Md5};

use super::read::{Bundle, PAGE, Payload, SLIMMED_FROM};
use crate::debug_sections::{Stripping, strip_debug};
use crate::rewrite::{Fetch, Piece, Rewrite, changed};

/// Where clang starts each bundle, and each object in one.
const ALIGNMENT: u64 = 4096;
/// That of clang, whose bundles are then about as small as ours.
const ZSTD_LEVEL: i32 = 3;
/// With long-distance matching, zstd finds what the objects for several GPUs share.
const ZSTD_WINDOW_LOG: u32 = 27;
/// Past this, hashing a bundle is worth a thread.
const LARGE_BYTES: usize = 4 << 20;

/// A bundle that is ready to be placed in a file.
#[derive(Clone, Debug)]
pub struct NewBundle {
    pub(crate) pieces: Vec<Piece>,
    /// Where it may start in its section.
    pub(crate) alignment: u64,
    /// For sections that each hold one entry: whether each entry of the old bundle stays.
    pub(crate) kept: Vec<bool>,
}

/// Calls [`strip_debug`] and keeps count. It gives `None` for an object that stays as it is.
pub type Strip<'a> = &'a dyn Fn(&[u8]) -> Option<Vec<u8>>;

struct NewEntry {
    id: String,
    piece: Piece,
    alignment: u64,
}

/// The triple in the ID of the host's entry, which no runtime reads.
fn triple_of(binary: &Input) -> Result<&'static str> {
    Ok(match binary.read_start(20)?[..] {
        [b'M', b'Z', ..] => "x86_64-pc-windows-msvc",
        [.., 183, 0] => "aarch64-unknown-linux-gnu",
        [.., 21, 0] => "powerpc64le-unknown-linux-gnu",
        [.., 243, 0] => "riscv64-unknown-linux-gnu",
        _ => "x86_64-unknown-linux-gnu",
    })
}

/// The alignment that an offset shows, as far as it matters.
fn alignment_of(offset: u64) -> u64 {
    1 << (offset | ALIGNMENT).trailing_zeros()
}

fn plain(entries: Vec<NewEntry>, former_targets: &BTreeSet<&str>) -> Vec<Piece> {
    let mut table: Vec<_> = entries.iter().map(|entry| (entry.id.clone(), 0..0)).collect();
    let mut end = encode_table(&table).len() as u64;
    let mut pieces = Vec::new();
    let list = String::from_iter(former_targets.iter().flat_map(|target| [target, " "]));
    let record = format!("{SLIMMED_FROM}{list}\0");
    // A bundle ends with its last entry, so the record needs one behind it.
    if !list.is_empty() && !entries.is_empty() && end + record.len() as u64 <= PAGE {
        end += record.len() as u64;
        pieces.push(Piece::Bytes(record.into_bytes()));
    }
    for (entry, (_, range)) in entries.into_iter().zip(&mut table) {
        let start = end.next_multiple_of(entry.alignment);
        *range = start..start + entry.piece.len();
        pieces.extend([Piece::Zeros(start - end), entry.piece]);
        end = range.end;
    }
    pieces.insert(0, Piece::Bytes(encode_table(&table)));
    pieces
}

/// The bytes of some pieces. A decoded object may be hundreds of megabytes, so its buffer is reused.
fn joined(pieces: Vec<Piece>, input: &Input) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Bytes(mut bytes) if bytes.len() > all.len() => {
                bytes.try_reserve_exact(all.len()).map_err(std::io::Error::from)?;
                bytes.splice(0..0, all);
                all = bytes;
            }
            piece => {
                all.try_reserve_exact(piece.len() as usize).map_err(std::io::Error::from)?;
                Rewrite::new(vec![piece], Vec::new()).write_to(input, &mut all)?;
            }
        }
    }
    Ok(all)
}

/// The number of the method, and the stream.
fn encode(plain: &[u8], method: Method) -> Result<(u16, Vec<u8>)> {
    Ok(if method == Method::Zlib {
        let mut encoder =
            flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(plain)?;
        (0_u16, encoder.finish()?)
    } else {
        let mut encoder = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
        encoder.long_distance_matching(true)?;
        encoder.window_log(ZSTD_WINDOW_LOG)?;
        encoder.include_checksum(true)?;
        let mut stream = encoder.compress(plain)?;
        stream.shrink_to_fit();
        (1, stream)
    })
}

/// `pieces` make a plain bundle, from `input`.
fn compress(pieces: Vec<Piece>, input: &Input, version: u16, method: Method) -> Result<Vec<Piece>> {
    let plain = joined(pieces, input)?;
    // The hash takes half as long as compressing, and a large bundle has the cores to itself.
    let (encoded, hash) = thread::scope(|scope| {
        let hash = || Md5::digest(&plain);
        let hasher = (plain.len() > LARGE_BYTES)
            .then(|| thread::Builder::new().spawn_scoped(scope, hash).ok());
        (
            encode(&plain, method),
            hasher.flatten().and_then(|hasher| hasher.join().ok()).unwrap_or_else(hash),
        )
    });
    let (method_number, stream) = encoded?;
    let header_size = match version {
        1 => 20,
        2 => 24,
        _ => 32,
    };
    let sizes = [header_size + stream.len() as u64, plain.len() as u64];
    let mut header = [&b"CCOB"[..], &version.to_le_bytes(), &method_number.to_le_bytes()].concat();
    // Version 1 does not state the whole size, and only version 3 has sizes of 64 bits.
    for &size in &sizes[usize::from(version == 1)..] {
        let too_large = |_| {
            Refusal::PastLimit
                .because("a bundle is past 4 GiB, which takes version 3 of compressed bundles")
        };
        match version {
            1 | 2 => header.extend(u32::try_from(size).map_err(too_large)?.to_le_bytes()),
            _ => header.extend(size.to_le_bytes()),
        }
    }
    header.extend(&hash[..8]);
    Ok(vec![Piece::Bytes(header), Piece::Bytes(stream)])
}

/// An object that is stripped again when it is written, so that a file's code is never all in memory.
fn stripped_later(input: &Arc<Input>, range: Range<u64>, len: usize) -> Piece {
    let input = input.clone();
    let fetch = move || match strip_debug(&input.read(range.clone())?) {
        Stripping::Done(object) if object.len() == len => Ok(object),
        _ => Err(changed().in_file(input.path())),
    };
    Piece::Fetched(Fetch(Arc::new(fetch)), 0..len as u64)
}

impl NewBundle {
    /// A bundle with only the entries that pass. One that is compressed keeps its version and
    /// method; a plain one is compressed if `version` is given.
    pub fn of_entries(
        input: &Arc<Input>,
        bundle: &Bundle,
        keep: impl Fn(&Payload) -> bool,
        version: Option<u16>,
    ) -> Result<Self> {
        Self::of_stripped_entries(input, bundle, keep, version, None)
    }

    /// The same, and with `strip` without debug sections.
    pub fn of_stripped_entries(
        input: &Arc<Input>,
        bundle: &Bundle,
        keep: impl Fn(&Payload) -> bool,
        version: Option<u16>,
        strip: Option<Strip<'_>>,
    ) -> Result<Self> {
        let kept: Vec<_> = bundle.payloads.iter().map(&keep).collect();
        let form = bundle.compressed.map(|header| (header.version, header.method));
        let new_form = form.or(version.map(|version| (version, Method::Zstd)));
        let copy = |kept| Self {
            pieces: vec![Piece::Copy(bundle.range.clone())],
            alignment: ALIGNMENT,
            kept,
        };
        let mut is_same = !kept.contains(&false) && new_form == form;
        if bundle.is_in_sections || (is_same && strip.is_none()) {
            return Ok(copy(kept));
        }
        let mut reader = bundle.reader(input);
        let mut entries = Vec::new();
        for payload in bundle.payloads.iter().filter(|payload| keep(payload)) {
            let piece = match (bundle.file_range(payload), strip) {
                (Some(range), None) => Piece::Copy(range),
                (range, _) => {
                    let object = reader.read(payload)?;
                    let stripped = strip.and_then(|strip| strip(&object));
                    is_same &= stripped.is_none();
                    match (range, stripped) {
                        (Some(range), Some(new)) => stripped_later(input, range, new.len()),
                        (Some(range), None) => Piece::Copy(range),
                        (None, stripped) => Piece::Bytes(stripped.unwrap_or(object)),
                    }
                }
            };
            entries.push(NewEntry {
                id: payload.id.clone(),
                piece,
                alignment: alignment_of(payload.range.start),
            });
        }
        reader.finish_dropping_rest()?;
        if is_same {
            return Ok(copy(kept));
        }
        let dropped = bundle.code().filter(|(_, payload)| !keep(payload)).map(|(target, _)| target);
        let former_targets = dropped.chain(bundle.former_targets.iter().map(String::as_str));
        let mut pieces = plain(entries, &former_targets.collect());
        if let Some((version, method)) = new_form {
            pieces = compress(pieces, input, version, method)?;
        }
        Ok(Self { pieces, alignment: ALIGNMENT, kept })
    }

    /// A bundle for the binary `host`, as clang would make it. Each object has its target, its
    /// size and a way to get it.
    pub fn of_objects(
        host: &Input,
        objects: Vec<(String, u64, Fetch)>,
        version: Option<u16>,
    ) -> Result<Self> {
        let id = format!("host-{}-", triple_of(host)?);
        let mut entries = vec![NewEntry { id, piece: Piece::Zeros(0), alignment: ALIGNMENT }];
        for (target, size, fetch) in objects {
            check_object_size(size)?;
            let prefix =
                if target.contains("spirv") { "hip-spirv64-amd-amdhsa--" } else { HIP_ID_PREFIX };
            entries.push(NewEntry {
                id: format!("{prefix}{target}"),
                piece: Piece::Fetched(fetch, 0..size),
                alignment: ALIGNMENT,
            });
        }
        let mut pieces = plain(entries, &BTreeSet::new());
        if let Some(version) = version {
            pieces = compress(pieces, host, version, Method::Zstd)?;
        }
        Ok(Self { pieces, alignment: ALIGNMENT, kept: Vec::new() })
    }

    /// Its length.
    pub fn size(&self) -> u64 {
        self.pieces.iter().map(Piece::len).sum()
    }

    /// The same, to be placed no more loosely than the bundle that was at this section offset.
    pub(crate) fn aligned_like(self, offset: u64) -> Self {
        Self { alignment: alignment_of(offset), ..self }
    }
}
