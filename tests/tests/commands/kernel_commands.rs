//! `kpack kernels` and `kpack place`.

use std::fs;
use std::path::Path;
use std::process::Command;

use kpack_tests::product::{asset, kpack, scratch};
use kpack_tests::run::Run;
use serde_json::Value;

const GAIN: [&str; 2] = ["--define", "firmware_gain=0x200001000"];

fn place(input: &str, image: &Path, flags: &[&str]) -> Command {
    let mut place = kpack();
    place
        .arg("place")
        .arg(asset(input))
        .args(["--base", "0x100000000", "-o"])
        .arg(image)
        .args(flags);
    place
}

#[test]
fn kernels_shows_a_bare_code_object() {
    let object = asset("hip/firmware_gfx1100.hsaco");
    let json = kpack().args(["kernels", "--json"]).arg(&object).succeeds();
    let [kernel] = &serde_json::from_str::<Vec<Value>>(&json).unwrap()[..] else {
        panic!("{json}")
    };
    // As in the source: 64 floats of LDS, a pointer and an int.
    assert_eq!((&kernel["name"], &kernel["target"]), (&"scale".into(), &"gfx1100".into()));
    assert_eq!(kernel["group_segment_fixed_size"], 256);
    assert_eq!((&kernel["args"][0]["size"], &kernel["args"][1]["offset"]), (&8.into(), &8.into()));
    assert!(kpack().arg("kernels").arg(object).succeeds().contains("float*:8, int:4"));
}

#[test]
fn kernels_filters_a_fat_library() {
    let mut kernels = kpack();
    kernels
        .args(["kernels", "--json", "--target", "GFX90A"])
        .arg(asset("hip/libfat_compressed.so"));
    let kernels: Vec<Value> = serde_json::from_str(&kernels.succeeds()).unwrap();
    assert!(kernels.iter().any(|it| it["name"].as_str().unwrap().contains("saxpy")));
    assert!(kernels.iter().all(|it| it["target"].as_str().unwrap().starts_with("gfx90a:xnack")));
}

#[test]
fn place_relocates_the_object_that_suits_the_gpu() {
    let dir = scratch();
    let (chosen, direct) = (dir.path().join("chosen"), dir.path().join("direct"));
    let said = place("archives/firmware_lz4.kpack", &chosen, &["--target", "gfx1152"])
        .args(GAIN)
        .succeeds();
    assert!(said.contains("gfx11-generic") && said.contains("scale"), "{said}");
    place("hip/firmware_gfx11-generic.hsaco", &direct, &GAIN).succeeds();
    let image = fs::read(chosen).unwrap();
    assert_eq!(image, fs::read(direct).unwrap());

    // `sources` is { &weights[1], &firmware_gain }.
    let words: Vec<_> = image.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    let second = words.iter().position(|&word| word == 0x2_0000_1000).unwrap();
    let weight = (words[second - 1] - 0x1_0000_0000) as usize;
    assert_eq!(image[weight..weight + 4], 0.25_f32.to_le_bytes());
}

#[test]
fn place_names_what_stops_it() {
    let dir = scratch();
    let image = dir.path().join("image");
    let cases: [(_, &[_], _); 5] = [
        ("hip/firmware_gfx1100.hsaco", &[], "--define firmware_gain="),
        ("hip/firmware_gfx1100.hsaco", &["--target", "gfx1101"], "which is for gfx1100"),
        ("hip/firmware_gfx90a-xnack-.hsaco", &["--target", "gfx90a:xnack+"], "gfx90a:xnack-"),
        ("archives/firmware_lz4.kpack", &[], "choose with --target"),
        ("hip/libfat.so", &["--target", "gfx1100"], "choose one with --key"),
    ];
    for (input, flags, expected) in cases {
        let error = place(input, &image, flags).fails_with(1);
        assert!(error.contains(expected) && error.contains(input), "{error}");
    }
    assert!(!image.exists());
}
