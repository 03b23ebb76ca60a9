//! Making a database file's packed form, in memory.

use std::ops::Range;

use kpack_base::{Refusal, Result};
use kpack_core::archive::{Header, Scheme};
use kpack_load::packed_file::{DATA, group_for};

use super::encoder::Encoder;
use super::options::WriteOptions;
use super::toc::{Blob, TocBuilder};

/// `code` has the place and target of each code object in `file`, in order. `bundle_version` is
/// that of the compressed bundle which `file` is the plain form of.
pub(crate) fn encode(
    encoder: &mut Encoder,
    file: &[u8],
    code: &[(Range<usize>, String)],
    bundle_version: Option<u16>,
    options: &WriteOptions,
) -> Result<Vec<u8>> {
    // The shim must be able to verify it, whichever layout the archives of binaries have.
    let options = &WriteOptions { plain: false, ..options.clone() };
    let mut pieces = Vec::new();
    let mut end = 0;
    for (range, target) in code {
        pieces.extend([(end..range.start, DATA), (range.clone(), target.as_str())]);
        end = range.end;
    }
    pieces.push((end..file.len(), DATA));
    pieces.retain(|(range, _)| !range.is_empty());

    let mut toc = TocBuilder::default();
    toc.group = group_for(bundle_version);
    let mut packed = [&[0; Header::LEN], Header::PACKED_FILE_TAG].concat();
    let is_chained = options.scheme != Scheme::None;
    packed.extend((pieces.len() as u32).to_le_bytes().into_iter().filter(|_| is_chained));
    for (range, target) in pieces {
        let encoded = encoder.encode_alone(&file[range.clone()], options)?;
        let too_long = |_| Refusal::PastLimit.because("a piece is past the limit of 4 GiB");
        let len = u32::try_from(encoded.bytes.len()).map_err(too_long)?;
        packed.extend(len.to_le_bytes().into_iter().filter(|_| is_chained));
        let start = packed.len() as u64;
        packed.extend(encoded.bytes);
        toc.push(&range.start.to_string(), target, toc.blobs.len(), &[]);
        let range = start..packed.len() as u64;
        toc.blobs.push(Blob { range, size: encoded.size, checksum: encoded.checksum });
    }
    let toc_offset = packed.len() as u64;
    let toc = toc.encode(options, Header::TAGGED_LEN as u64..toc_offset)?;
    packed[..Header::LEN].copy_from_slice(&Header::encode(toc_offset, &toc, true));
    packed.extend(toc);
    Ok(packed)
}
