//! Code objects that clang builds: what we read in them, and what we refuse.

use std::hint::black_box;

use kpack_core::code_object::{CodeObject, Error, Location};
use kpack_core::target::Target;
use kpack_tests::catalog::LLVM;
use kpack_tests::code_objects::relocation::{ABS32, ABS32_HI, ABS32_LO, ABS64, NONE};
use kpack_tests::code_objects::{compile_pointers, link, pointers, resolve, retype_abs64};
use kpack_tests::elf::structure::{find_section, section};
use kpack_tests::notes::assert_metadata_matches_readelf;
use kpack_tests::require;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const BASE: u64 = 0x7f12_3456_0000;

fn place_at<'a>(file: &'a [u8], gpu: &str, base: u64) -> Result<Vec<u8>, Error<'a>> {
    let (gpu, mut buffer) = (Target::parse(gpu).unwrap(), vec![0xa5; 1 << 15]);
    Ok(CodeObject::parse(file)?.place(&gpu, base, &mut buffer, resolve)?.to_vec())
}

#[track_caller]
fn refusal(file: &[u8]) -> Error<'_> {
    place_at(file, "gfx900", BASE).map(drop).unwrap_err()
}

fn offset_of(object: &CodeObject<'_>, name: &str) -> u64 {
    let Location::Image(offset) = object.symbol(name).unwrap().location else { panic!("{name}") };
    offset
}

/// The values of `pointers[]` once placed.
fn table(file: &[u8], gpu: &str) -> [u64; 6] {
    let at = offset_of(&CodeObject::parse(file).unwrap(), "pointers") as usize;
    let image = place_at(file, gpu, BASE).unwrap();
    std::array::from_fn(|index| u64::from_le_bytes(image[at..].as_chunks().0[index]))
}

/// Checks everything that `pointers.cl` itself determines.
#[track_caller]
fn check_pointers(file: &[u8], gpu: &str) {
    let object = CodeObject::parse(file).unwrap();
    let names = object.symbols().map(|symbol| symbol.unwrap().name);
    assert_eq!(names.filter_map(|name| object.symbol(name)).count(), 9);
    assert_eq!(object.symbol("outside").unwrap().location, Location::External);
    assert_eq!(object.symbol("zeroed").unwrap().size, 12000);
    assert_eq!(object.symbol("internal"), None);

    let (image, [hidden, rest @ ..]) = (place_at(file, gpu, BASE).unwrap(), table(file, gpu));
    assert_eq!(image[(hidden - BASE) as usize..][..4], 6_u32.to_le_bytes());
    let (exported, zeroed) = (offset_of(&object, "exported"), offset_of(&object, "zeroed"));
    let (outside, elsewhere) = (resolve("outside").unwrap(), resolve("elsewhere").unwrap());
    let expected =
        [BASE + exported + 8, BASE + zeroed + 11996, outside + 12, outside - 20, elsewhere];
    assert_eq!(rest, expected);
    assert!(image[zeroed as usize..][..12000].iter().all(|&byte| byte == 0));

    let kernels = object.metadata().unwrap().kernels();
    let shapes: Vec<_> = kernels.map(|it| (it.name, it.required_workgroup_size)).collect();
    assert_eq!(shapes, [("gather", None), ("rotate", Some([64, 2, 1]))]);
    let rotate = object.descriptor("rotate").unwrap();
    assert_eq!(object.descriptor("rotate.kd"), Ok(rotate));
    assert_eq!((rotate.entry, rotate.group_size), (offset_of(&object, "rotate"), 256));
    assert_eq!(rotate.is_wave32(), !gpu.starts_with("gfx9"));
    assert_metadata_matches_readelf(file);
}

#[test]
fn each_version_and_generic_targets() {
    require!(LLVM);
    for (version, target, gpu) in [
        (4, "gfx900", "gfx900"),
        (5, "gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack-"),
        (6, "gfx1100", "gfx1100"),
        (6, "gfx9-generic", "gfx906"),
        (6, "gfx11-generic", "gfx1151"),
    ] {
        let file = pointers(target, version);
        let object = CodeObject::parse(&file).unwrap();
        assert_eq!((object.version(), &*object.identity().to_string()), (version, target));
        assert_eq!(object.identity().generic_version(), u8::from(target != gpu));
        assert_eq!(object.metadata().unwrap().version(), (1, if version == 4 { 1 } else { 2 }));
        check_pointers(&file, gpu);
    }
}

#[test]
fn either_hash_table_alone_and_leftover_link_time_tables() {
    require!(LLVM);
    let compiled = compile_pointers("gfx900", 5);
    for (style, absent) in [("--hash-style=gnu", ".hash"), ("--hash-style=sysv", ".gnu.hash")] {
        let file = link(&compiled, &[style]);
        assert_eq!(find_section(&file, absent), None);
        check_pointers(&file, "gfx900");
    }
    let file = link(&compiled, &["--emit-relocs"]);
    assert!(find_section(&file, ".rela.text").is_some());
    check_pointers(&file, "gfx900");
}

#[test]
fn segments_have_their_permissions() {
    require!(LLVM);
    let file = pointers("gfx900", 5);
    let object = CodeObject::parse(&file).unwrap();
    for (name, expected) in
        [("gather.kd", (false, false)), ("gather", (false, true)), ("zeroed", (true, false))]
    {
        let at = offset_of(&object, name);
        let segment = object.segments().find(|it| at < it.address + it.size).unwrap();
        assert!(segment.readable);
        assert_eq!((segment.writable, segment.executable), expected, "{name}");
    }
}

#[test]
fn an_object_runs_only_on_its_gpus() {
    require!(LLVM);
    let cases: [(&str, &[&str], &[&str]); 5] = [
        ("gfx90a", &["gfx90a:sramecc+:xnack-", "gfx90a:sramecc-:xnack+"], &["gfx908", "gfx90c"]),
        ("gfx90a:xnack+", &["gfx90a:sramecc-:xnack+"], &["gfx90a:sramecc+:xnack-", "gfx90a"]),
        ("gfx906:sramecc-", &["gfx906:sramecc-:xnack+"], &["gfx906:sramecc+:xnack-"]),
        (
            "gfx9-generic:xnack-",
            &["gfx900:xnack-", "gfx90c:xnack-"],
            &["gfx900:xnack+", "gfx90a:xnack-"],
        ),
        ("gfx10-3-generic", &["gfx1030", "gfx1036"], &["gfx1010", "gfx1100"]),
    ];
    for (target, able, unable) in cases {
        let file = pointers(target, 6);
        for gpu in able {
            assert_eq!(place_at(&file, gpu, BASE).err(), None, "{target} on {gpu}");
        }
        let expected = format!("the code object is for {target}, which this GPU cannot run");
        for gpu in unable {
            assert_eq!(place_at(&file, gpu, BASE).unwrap_err().to_string(), expected);
        }
    }
}

#[test]
fn errors_name_the_symbol() {
    require!(LLVM);
    let file = pointers("gfx900", 5);
    let (object, gpu) = (CodeObject::parse(&file).unwrap(), Target::parse("gfx900").unwrap());
    for missing in ["outside", "elsewhere"] {
        let others = |name: &str| resolve(name).filter(|_| name != missing);
        let error = object.place(&gpu, BASE, &mut [0; 1 << 15], others).unwrap_err();
        assert_eq!(error.to_string(), format!("the external symbol {missing} has no address"));
    }
    let error = object.descriptor("exported").unwrap_err();
    assert_eq!(error.to_string(), "the code object has no kernel exported");
}

#[test]
fn narrow_relocations_write_four_bytes() {
    require!(LLVM);
    let file = pointers("gfx900", 5);
    // `&outside[3]`, whose addend carries into the high half.
    for (kind, expected) in
        [(ABS64, 0x7655_0000_0004), (ABS32_HI, 0x7655), (ABS32_LO, 4), (ABS32, 4), (NONE, 0)]
    {
        assert_eq!(table(&retype_abs64(&file, kind), "gfx900")[3], expected, "type {kind}");
    }
}

#[test]
fn what_needs_a_linker_is_refused() {
    require!(LLVM);
    let compiled = compile_pointers("gfx900", 5);
    assert_eq!(refusal(&compiled), Error::NotLinked);
    let file = link(&compiled, &[]);
    for kind in [4, 5, 7, 8, 9, 10, 11, 12, 14, 0x103] {
        assert_eq!(refusal(&retype_abs64(&file, kind)), Error::UnsupportedRelocation(kind));
    }
    assert_eq!(refusal(&link(&compiled, &["-z", "rel"])), Error::UnsupportedTable(18));
    let packed = link(&compiled, &["--pack-dyn-relocs=relr"]);
    assert_eq!(refusal(&packed), Error::UnsupportedTable(35));
    let packed = link(&compiled, &["--pack-dyn-relocs=android"]);
    assert_eq!(refusal(&packed), Error::UnsupportedTable(0x6000_0012));
}

#[test]
fn damage_is_named() {
    require!(LLVM);
    let file = pointers("gfx900", 5);
    let size = CodeObject::parse(&file).unwrap().image_size();
    let relocations = section(&file, ".rela.dyn");
    let cases: [(usize, &[u8], Error<'_>); 7] = [
        (18, &[62], Error::NotACodeObject),
        (8, &[1], Error::UnsupportedVersion(3)),
        (8, &[5], Error::UnsupportedVersion(7)),
        (32, &[0xff; 8], Error::Damaged("program headers")),
        (relocations.start, &(size - 7).to_le_bytes(), Error::Damaged("relocation")),
        (relocations.start, &[0xff; 8], Error::Damaged("relocation")),
        (relocations.end - 12, &[10], Error::Damaged("relocation")),
    ];
    for (at, bytes, expected) in cases {
        let mut damaged = file.clone();
        damaged[at..][..bytes.len()].copy_from_slice(bytes);
        assert_eq!(refusal(&damaged), expected, "at {at}");
    }
}

#[test]
fn the_base_and_the_buffer_must_suit() {
    require!(LLVM);
    let file = pointers("gfx900", 5);
    assert_eq!(place_at(&file, "gfx900", BASE + 0x100), Err(Error::MisalignedBase(0x1000)));
    assert_eq!(place_at(&file, "gfx900", u64::MAX - 0xfff), Err(Error::BaseTooHigh));

    let (object, gpu) = (CodeObject::parse(&file).unwrap(), Target::parse("gfx900").unwrap());
    let needed = object.image_size() as usize;
    let mut buffer = vec![0xa5; needed + 1];
    let short = object.place(&gpu, BASE, &mut buffer[..needed - 1], resolve);
    assert_eq!(short, Err(Error::BufferTooSmall { needed }));
    assert_eq!(object.place(&gpu, BASE, &mut buffer, resolve).unwrap().len(), needed);
    assert_eq!(buffer[needed], 0xa5);
}

/// Asks for everything, and returns the image if there is one.
fn exercise(file: &[u8]) -> Option<Vec<u8>> {
    let object = CodeObject::parse(file).ok()?;
    for symbol in object.symbols().flatten() {
        black_box((object.symbol(symbol.name), object.descriptor(symbol.name).ok()));
    }
    for kernel in object.metadata().iter().flat_map(|metadata| metadata.kernels()) {
        assert_eq!(kernel.arguments().count(), kernel.arguments().len());
    }
    place_at(file, "gfx900", BASE).ok()
}

#[test]
fn a_truncated_object_is_refused_unless_all_that_is_loaded_is_there() {
    require!(LLVM);
    let file = pointers("gfx900", 5);
    let (whole, loaded) = (exercise(&file).unwrap(), section(&file, ".data").end);
    for len in 0..file.len() {
        assert!(
            exercise(&file[..len]).as_ref() == (len >= loaded).then_some(&whole),
            "{len} bytes"
        );
    }
}

#[test]
fn mutations_never_panic() {
    require!(LLVM);
    let compiled = compile_pointers("gfx900", 5);
    for style in ["--hash-style=gnu", "--hash-style=sysv"] {
        let file = link(&compiled, &[style]);
        // Changes go where they are read: the headers and tables, and the dynamic section.
        let tables = 0..section(&file, ".rodata").end;
        let place = prop_oneof![3 => tables, 1 => section(&file, ".dynamic")];
        let byte = prop_oneof![Just(0), Just(0xff), any::<u8>()];
        let config = Config {
            cases: 10_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(&vec((place, 1..=8_usize, byte), 1..4), |runs| {
            let mut mutated = file.clone();
            runs.into_iter().for_each(|(at, len, byte)| mutated[at..][..len].fill(byte));
            black_box(exercise(&mutated));
            Ok(())
        });
        outcome.unwrap();
    }
}
