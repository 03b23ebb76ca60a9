//! Our zstd decoder against what libzstd writes.

use std::io::Write;

use kpack_core::Error;
use kpack_core::archive::{Archive, Callback, Source, Workspace};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use zstd::zstd_safe::CParameter;

use crate::build::{Map, archive, chain};

/// An archive of one frame, with no checksum of its own to catch the decoder's mistakes.
fn around(frame: &[u8], size: usize) -> Vec<u8> {
    let payload = chain(&[frame]);
    let entry = Map::default().with("ordinal", 0_u64).with("original_size", size as u64);
    let toc = Map::default().with("toc", Map::default().with("k", Map::default().with("t", entry)));
    let toc = toc.with("zstd_offset", 16_u64).with("zstd_size", payload.len() as u64);
    archive(&payload, toc.with("compression_scheme", "zstd-per-kernel"))
}

fn decode_in(workspace: &mut Workspace, frame: &[u8], size: usize) -> Result<Vec<u8>, Error> {
    let bytes = around(frame, size);
    let mut archive = Archive::from_slice(&bytes)?;
    let entry = archive.toc().find("k", "t").unwrap();
    archive.load_with(&entry, &mut vec![0xaa; size], workspace).map(<[u8]>::to_vec)
}

fn decode(frame: &[u8], size: usize) -> Result<Vec<u8>, Error> {
    decode_in(&mut Workspace::new(), frame, size)
}

fn compress(object: &[u8], level: i32, parameters: &[CParameter]) -> Vec<u8> {
    let mut compressor = zstd::bulk::Compressor::new(level).unwrap();
    for &parameter in parameters {
        compressor.set_parameter(parameter).unwrap();
    }
    compressor.compress(object).unwrap()
}

/// Runs, noise of several alphabets, and repeats from near and far, each up to `longest` bytes.
fn mixed(seed: u8, len: usize, longest: usize) -> Vec<u8> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut below = |limit: usize| random.next_u32() as usize % limit;
    let mut bytes = vec![0];
    while bytes.len() < len {
        let scale = 1 + below(longest);
        let part = 1 + below(scale);
        match below(4) {
            0 => bytes.extend(vec![below(256) as u8; part]),
            1 => {
                let alphabet = [2, 16, 100, 256][usize::from(seed) % 4];
                bytes.extend(
                    (0..part).map(|_| (below(alphabet) * below(alphabet) / alphabet) as u8),
                );
            }
            near => {
                let distance = 1 + below(if near == 2 { bytes.len().min(20) } else { bytes.len() });
                (0..part).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
            }
        }
    }
    bytes.truncate(len);
    bytes
}

#[test]
fn every_level_decodes() {
    let workspace = &mut Workspace::new();
    for level in -5..=22 {
        let object = mixed(level as u8, 280_000, [12, 200, 90_000][(level + 5) as usize % 3]);
        let frame = compress(&object, level, &[]);
        assert!(decode_in(workspace, &frame, object.len()) == Ok(object), "level {level}");
    }
}

#[test]
fn small_objects_and_small_blocks_decode() {
    let cases = (any::<u8>(), 0..3000_usize, 1..300_usize, -2..10, 1..700_usize);
    let check = |(seed, len, longest, level, block)| {
        let object = mixed(seed, len, longest);
        prop_assert_eq!(&decode(&compress(&object, level, &[]), len).unwrap(), &object);
        // A stream states no size, and its flushed blocks share their tables.
        let mut stream = zstd::Encoder::new(Vec::new(), level).unwrap();
        stream.window_log(12).unwrap();
        for part in object.chunks(block) {
            stream.write_all(part).and_then(|()| stream.flush()).unwrap();
        }
        prop_assert_eq!(decode(&stream.finish().unwrap(), len).unwrap(), object);
        Ok(())
    };
    TestRunner::deterministic().run(&cases, check).unwrap();
}

#[test]
fn the_longest_lengths_and_distances_decode() {
    let noise = mixed(3, 100_000, usize::MAX / 2);
    let far = [&noise, &vec![7; 9 << 20], &noise[..70_000], &noise[5..]].concat();
    // More than 32,512 sequences in a block, and one literal between them.
    let busy: Vec<_> = mixed(7, 40_000, 2).iter().flat_map(|&byte| [1, 2, 3, byte]).collect();
    let parameters = [CParameter::WindowLog(25), CParameter::MinMatch(3)];
    for (object, level) in [(far, 5), (busy, 16)] {
        assert!(decode(&compress(&object, level, &parameters), object.len()) == Ok(object));
    }
}

#[test]
fn further_and_skippable_frames_decode() {
    let (first, second) = (mixed(1, 500, 30), mixed(2, 700, 30));
    let parameters = [CParameter::ContentSizeFlag(false), CParameter::ChecksumFlag(true)];
    let skippable = b"\x53\x2a\x4d\x18\x02\0\0\0hi".to_vec();
    let frames = [compress(&first, 3, &parameters), skippable, compress(&second, 3, &[])].concat();
    assert_eq!(decode(&frames, 1200), Ok([first, second].concat()));
    assert_eq!(decode(&frames, 1201), Err(Error::SizeMismatch(1201)));
    assert_eq!(decode(&frames, 1199), Err(Error::BadFrame));
    assert_eq!(decode(&[&frames[..], b"more"].concat(), 1200), Err(Error::BadFrame));
}

#[test]
fn no_flipped_bit_or_truncation_gives_wrong_bytes() {
    let object = mixed(2, 3000, 40);
    let frame = compress(&object, 19, &[CParameter::ChecksumFlag(true)]);
    let workspace = &mut Workspace::new();
    let mut accepted = 0;
    for bit in 0..frame.len() * 8 {
        let mut damaged = frame.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        if let Ok(decoded) = decode_in(workspace, &damaged, object.len()) {
            assert_eq!(decoded, object, "bit {bit}");
            accepted += 1;
        }
    }
    assert!(accepted < frame.len() / 2, "{accepted}");
    for len in 1..frame.len() {
        assert_eq!(decode_in(workspace, &frame[..len], object.len()), Err(Error::BadFrame));
    }
}

#[test]
fn a_callback_needs_no_room_for_the_frame_and_may_fail_at_any_read() {
    let object = mixed(5, 150_000, 30);
    let bytes = around(&compress(&object, 3, &[]), object.len());
    let load = |mut reads_left: usize| {
        let flash = Callback::new(bytes.len() as u64, |at, to: &mut [u8]| {
            reads_left = reads_left.checked_sub(1).ok_or(Error::Read)?;
            bytes.as_slice().read_at(at, to)
        });
        let (mut toc, mut buffer) = ([0; 256], vec![0; object.len()]);
        let mut archive = Archive::open(flash, &mut toc)?;
        let entry = archive.toc().find("k", "t").unwrap();
        assert_eq!(archive.buffer_size(&entry)?, object.len());
        archive.load_with(&entry, &mut buffer, &mut Workspace::new()).map(|it| it == object)
    };
    let enough = (0..).find(|&reads| load(reads) != Err(Error::Read)).unwrap();
    assert!(enough > 20, "{enough}");
    assert_eq!(load(enough), Ok(true));
}
