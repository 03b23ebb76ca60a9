//! The no-heap reader and the registry, for each scheme and each kind of source.

use std::borrow::Cow;

use kpack_core::Error;
use kpack_core::archive::{Archive, Callback, Registry, Source, checksum};
use kpack_core::target::Target;

use crate::build::{Map, archive, array, chain};

const SCHEMES: [&str; 3] = ["none", "lz4-per-kernel", "zstd-per-kernel"];

fn object(target: &str) -> Vec<u8> {
    format!("code for {target};").repeat(40).into_bytes()
}

/// An archive with the key `k` for each target, in AMD's layout plus checksums.
fn packed(scheme: &str, targets: &[&str]) -> Vec<u8> {
    let store = |object: Vec<u8>| match scheme {
        "none" => object,
        "zstd-per-kernel" => zstd::bulk::compress(&object, 3).unwrap(),
        _ => {
            let mut block = vec![0; 2 * object.len()];
            let len = lz4_flex::block::compress_into(&object, &mut block).unwrap();
            block[..len].to_vec()
        }
    };
    let stored: Vec<_> = targets.iter().map(|target| store(object(target))).collect();
    let payload = chain(&stored.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let (mut entries, mut blobs, mut offset) = (Map::default(), Vec::new(), 24);
    for ((target, stored), ordinal) in targets.iter().zip(&stored).zip(0_u64..) {
        let entry = Map::default().with("ordinal", ordinal);
        let entry = entry.with("original_size", object(target).len() as u64);
        entries =
            entries.with(target, entry.with("checksum", u64::from(checksum(&object(target)))));
        blobs.push(Map::default().with("offset", offset).with("size", stored.len() as u64));
        offset += stored.len() as u64 + 4;
    }
    let toc = Map::default().with("gfx_arches", array(targets.iter().copied()));
    let toc = toc.with("toc", Map::default().with("k", entries)).with("blobs", array(blobs));
    let toc = toc.with("zstd_offset", 16_u64).with("zstd_size", payload.len() as u64);
    archive(&payload, toc.with("compression_scheme", scheme))
}

fn through<S: Source>(mut archive: Archive<'_, S>, key: &str, gpu: &str) -> Result<Vec<u8>, Error> {
    let entry = archive.best(key, &Target::parse(gpu)?)?;
    let needed = archive.buffer_size(&entry)?;
    if let Some(short) = needed.checked_sub(1) {
        assert_eq!(
            archive.load(&entry, &mut vec![0; short]),
            Err(Error::BufferTooSmall { needed })
        );
    }
    archive.load(&entry, &mut vec![0; needed]).map(<[u8]>::to_vec)
}

/// Loads from a slice, through a callback and from a registry, which must agree.
fn load(bytes: &[u8], key: &str, gpu: &str) -> Result<Vec<u8>, Error> {
    let from_slice = through(Archive::from_slice(bytes)?, key, gpu);
    let mut flash = Callback::new(bytes.size(), |at, to: &mut [u8]| { bytes }.read_at(at, to));
    let needed = Archive::toc_size(&mut flash)?;
    let mut toc = vec![0; needed];
    assert_eq!(Archive::open(flash, &mut toc[1..]).err(), Some(Error::BufferTooSmall { needed }));
    assert_eq!(through(Archive::open(flash, &mut toc)?, key, gpu), from_slice);
    let registry = Registry::new();
    registry.add(bytes)?;
    assert_eq!(registry.load(key, &Target::parse(gpu)?).map(Cow::into_owned), from_slice);
    from_slice
}

#[test]
fn the_best_entry_is_exact_then_has_most_features() {
    let ranked = [
        "gfx906:sramecc+:xnack-",
        "gfx906:sramecc+",
        "gfx906:xnack-",
        "gfx906",
        "gfx9-generic:xnack-",
        "gfx9-generic",
    ];
    let unfit = ["gfx906:xnack+", "gfx906:sramecc-:xnack-", "gfx900", "gfx9-4-generic"];
    for scheme in SCHEMES {
        for best in 0..ranked.len() {
            let mut targets = [&ranked[best..], &unfit].concat();
            for _ in 0..2 {
                let loaded = load(&packed(scheme, &targets), "k", "gfx906:sramecc+:xnack-");
                assert_eq!(loaded, Ok(object(ranked[best])));
                targets.reverse();
            }
        }
        assert_eq!(
            load(&packed(scheme, &unfit), "k", "gfx906:sramecc+:xnack-"),
            Err(Error::NoCodeForGpu)
        );
        assert_eq!(load(&packed(scheme, &ranked), "other", "gfx906"), Err(Error::NoSuchKey));
    }
}

#[test]
fn no_flipped_payload_bit_gives_wrong_bytes() {
    for scheme in SCHEMES {
        let bytes = packed(scheme, &["gfx1100"]);
        let toc_offset = usize::from(u16::from_le_bytes([bytes[8], bytes[9]]));
        let mut refused = 0;
        for bit in 24 * 8..toc_offset.min(100) * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            match load(&damaged, "k", "gfx1100") {
                Ok(loaded) => assert_eq!(loaded, object("gfx1100")),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 100, "{scheme}: {refused}");
    }
}

#[test]
fn an_uncompressed_object_is_borrowed_in_place() {
    let bytes = packed("none", &["gfx1100"]);
    let mut archive = Archive::from_slice(&bytes).unwrap();
    let entry = archive.best("k", &Target::parse("gfx1100").unwrap()).unwrap();
    assert_eq!(archive.load(&entry, &mut []).unwrap().as_ptr(), bytes[24..].as_ptr());
}

#[test]
fn a_failing_callback_is_an_error() {
    let flash = Callback::new(100, |_, _: &mut [u8]| Err(Error::Read));
    assert_eq!(Archive::open(flash, &mut [0; 100]).err(), Some(Error::Read));
}

#[test]
fn a_static_registry_ranks_across_archives_and_threads() {
    static REGISTRY: Registry = Registry::new();
    let generic = &*packed("zstd-per-kernel", &["gfx11-generic"]).leak();
    let exact = &*packed("lz4-per-kernel", &["gfx1100"]).leak();
    let damaged = packed("none", &["gfx1100"]).leak();
    damaged[30] ^= 1;
    let load = || REGISTRY.load("k", &Target::parse("gfx1100").unwrap()).map(Cow::into_owned);
    REGISTRY.add(damaged).unwrap();
    assert_eq!(load(), Err(Error::Checksum));
    std::thread::scope(|scope| {
        for archive in [generic, exact] {
            scope.spawn(move || REGISTRY.add(archive).unwrap());
        }
    });
    assert_eq!(load(), Ok(object("gfx1100")));
    assert!(REGISTRY.remove(exact) && !REGISTRY.remove(exact));
    assert_eq!(load(), Ok(object("gfx11-generic")));
}
