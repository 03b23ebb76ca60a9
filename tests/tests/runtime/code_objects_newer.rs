//! Code objects as newer compilers write them: several metadata notes, and gfx12.5's flags.

use std::fs;

use kpack_core::code_object::{CodeObject, Error};
use kpack_core::target::Target;
use kpack_tests::catalog::LLVM;
use kpack_tests::cli::kpack_in;
use kpack_tests::elf::structure::section;
use kpack_tests::files::put;
use kpack_tests::product::{asset, scratch};
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::tool;

/// Links one object for each source, so that each leaves a note.
fn link_sources(sources: &[&str]) -> Vec<u8> {
    let dir = scratch();
    let mut link = tool("ld.lld");
    for (number, source) in sources.iter().enumerate() {
        let name = format!("{number}.cl");
        put(dir.path().join(&name), source);
        let mut clang = tool("clang-19");
        clang.args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-nogpulib", "-O2", "-c"]);
        clang.args(["-cl-std=CL2.0", &name]).current_dir(&dir).succeeds();
        link.arg(format!("{number}.o"));
    }
    link.args(["-shared", "-o", "out"]).current_dir(&dir).succeeds();
    fs::read(dir.path().join("out")).unwrap()
}

#[test]
fn the_kernels_of_every_metadata_note_are_found() {
    require!(LLVM);
    let mut file = link_sources(&[
        "int no_kernel(int x) { return x; }",
        r#"kernel void alpha(int x) { printf("first %d", x); }"#,
        "int none_again(int x) { return x; }",
        r#"kernel void beta() {} kernel void gamma(int x) { printf("second %d", x); }"#,
        "kernel void delta() {}",
    ]);
    let metadata = CodeObject::parse(&file).unwrap().metadata().unwrap();
    let names = ["alpha", "beta", "gamma", "delta"];
    assert_eq!(Vec::from_iter(metadata.kernels().map(|kernel| kernel.name)), names);
    assert_eq!(metadata.kernels().len(), 4);
    let formats = metadata.printf_formats().map(|format| format.rsplit(':').next().unwrap());
    assert_eq!(Vec::from_iter(formats), ["first %d", "second %d"]);

    let dir = scratch();
    put(dir.path().join("linked.hsaco"), &file);
    assert_mentions(&kpack_in(dir.path(), "kernels linked.hsaco").succeeds(), &names);

    // Damage in a later note must not pass for an object with fewer kernels.
    let last_key = section(&file, ".note").rfind(|&at| file[at..].starts_with(b"amdhsa.kernels"));
    file[last_key.unwrap()] = b'x';
    assert!(matches!(CodeObject::parse(&file).unwrap().metadata(), Err(Error::Metadata(_))));
}

/// The target ID that these ELF flags give, and which of `gpus` can run the code.
fn identify<'a>(flags: u32, gpus: &[&'a str]) -> (String, Vec<&'a str>) {
    const FLAGS: std::ops::Range<usize> = 48..52;
    let mut file = fs::read(asset("hip/firmware_gfx1100.hsaco")).unwrap();
    file[FLAGS].copy_from_slice(&flags.to_le_bytes());
    let identity = CodeObject::parse(&file).unwrap().identity();
    let running = gpus.iter().filter(|gpu| identity.runs_on(&Target::parse(gpu).unwrap()));
    (identity.to_string(), running.copied().collect())
}

#[test]
fn gfx12_5_has_no_xnack_modes_and_strict_is_a_processor_of_its_own() {
    let gpus = ["gfx1250", "gfx1250-strict", "gfx1251", "gfx900"];
    let cases: [(u32, &str, &[&str]); 4] = [
        (0x49, "gfx1250", &["gfx1250"]),
        (0xeb, "gfx1250-strict", &["gfx1250-strict"]),
        (0x5a, "gfx1251", &["gfx1251"]),
        (0x0100_005b, "gfx12-5-generic", &["gfx1250", "gfx1251"]),
    ];
    for (flags, name, running) in cases {
        for xnack in [0, 0x100, 0x300] {
            assert_eq!(identify(flags | xnack, &gpus), (name.to_owned(), running.to_vec()));
        }
    }
    assert_eq!(identify(0x32c, &gpus), ("gfx900:xnack+".to_owned(), Vec::new()));
}
