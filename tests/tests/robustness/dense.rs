//! A damaged dense archive gives an error or the right bytes.

use std::fs;

use kpack_core::Error;
use kpack_core::archive::{Archive, Scheme};
use kpack_host::{ArchiveWriter, WriteOptions};
use kpack_tests::capi::{Library, code};
use kpack_tests::dense::{base_of, record, set_base};
use kpack_tests::fixtures::noise;
use kpack_tests::product::{asset, scratch};

const GPU: &str = "gfx90a";

fn packed(objects: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let dir = scratch();
    let path = dir.path().join("a.kpack");
    let mut writer =
        ArchiveWriter::create(&path, "g", "f", &WriteOptions::of(Scheme::Dense)).unwrap();
    objects.iter().for_each(|(key, object)| writer.add(key, GPU, object).unwrap());
    writer.finish().unwrap();
    fs::read(path).unwrap()
}

fn load(bytes: &[u8], key: &str) -> Result<Vec<u8>, Error> {
    let mut archive = Archive::from_slice(bytes)?;
    let entry = archive.toc().find(key, GPU).unwrap();
    let mut buffer = vec![0; archive.buffer_size(&entry)?];
    Ok(archive.load(&entry, &mut buffer)?.to_vec())
}

#[test]
fn no_flipped_bit_in_filtered_code_or_its_base_yields_wrong_bytes() {
    let object = |key| {
        (key, fs::read(asset(&format!("released/objects/saxpy.gfx90a_xnack{key}.hsaco"))).unwrap())
    };
    let objects = ["+", "-"].map(object);
    let mut bytes = packed(&objects);
    let (key, expected) =
        objects.iter().find(|(key, _)| base_of(&bytes, key, GPU).is_some()).unwrap();
    let payload = 64..record(&bytes, key, GPU).end;
    let mut refused = 0;
    for bit in payload.start * 8..payload.end * 8 {
        bytes[bit / 8] ^= 1 << (bit % 8);
        match load(&bytes, key) {
            Ok(object) => assert!(object == *expected, "bit {bit}"),
            Err(_) => refused += 1,
        }
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
    assert!(refused > payload.len() * 7, "{refused} of {} bytes' bits", payload.len());
}

/// The errors come from the headers, which are read before a buffer is made.
#[test]
fn a_base_that_is_missing_circular_or_too_large_is_named() {
    let sibling = |seed| [noise(seed, 100), noise(0, 5000)].concat();
    let intact = packed(&[
        ("large", noise(9, 300_000)),
        ("first", sibling(1)),
        ("second", sibling(2)),
        ("last", b"small".to_vec()),
    ]);
    let [large, second, last] = ["large", "second", "last"].map(|key| record(&intact, key, GPU));
    assert!(base_of(&intact, "second", GPU).is_some());
    let dir = scratch();
    let path = dir.path().join("a.kpack");
    for (key, base, error) in [
        ("last", 1 << 40..(1 << 40) + 50, Error::BaseOutOfBounds),
        ("last", 0..50, Error::BaseOutOfBounds),
        ("last", last.clone(), Error::BaseOutOfBounds),
        ("first", second.clone(), Error::BaseOutOfBounds),
        ("last", second, Error::BaseHasBase),
        ("last", large.clone(), Error::BaseTooLarge),
        ("last", large.start + 1..large.end, Error::BadFrame),
    ] {
        let mut bytes = intact.clone();
        set_base(&mut bytes, record(&intact, key, GPU).start, base);
        let archive = Archive::from_slice(&bytes).unwrap();
        let stored = archive.toc().locate(&archive.toc().find(key, GPU).unwrap(), &mut &*bytes);
        assert_eq!(stored.unwrap().dense_records(&mut &*bytes).unwrap_err(), error);
        assert_eq!(load(&bytes, key).unwrap_err(), error);

        fs::write(&path, &bytes).unwrap();
        let archive = Library::ours().open(&path).unwrap();
        assert_eq!(archive.get_kernel(key, GPU).unwrap_err(), code::DECOMPRESSION_FAILED);
        assert!(Library::ours().last_error().contains(&error.to_string()));
        assert_eq!(archive.get_kernel("large", GPU).unwrap().len(), 300_000);
    }
}
