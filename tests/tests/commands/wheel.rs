//! `kpack wheel split` on small wheels.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use kpack_tests::cli::extracted;
use kpack_tests::files::{Files, assert_same, files, names};
use kpack_tests::libfat::objects_of_libfat;
use kpack_tests::product::{asset, kpack};
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::wheel::*;
use serde_json::json;
use zip::{CompressionMethod, ZipArchive};

/// The device packages that the host's METADATA requires under this marker.
fn required(metadata: &str, marker: &str) -> Vec<String> {
    let ending = format!(" == 1.0+rocm7; {marker}");
    let names = metadata.lines().filter_map(|line| line.strip_suffix(&ending));
    names.map(|it| it.strip_prefix("Requires-Dist: amd-dev-").unwrap().to_owned()).collect()
}

fn extra(metadata: &str, name: &str) -> Vec<String> {
    assert_mentions(metadata, &[&format!("\nProvides-Extra: device-{name}\n")]);
    required(metadata, &format!("extra == \"device-{name}\""))
}

#[test]
fn every_file_and_code_object_has_one_home() {
    let (before, case) = (members(), Case::new(&members()));
    case.split().succeeds();
    let mut kept = before.clone();
    for (name, device) in DATABASES {
        assert_eq!(read(&case.device(device))[name], kept.remove(name).unwrap());
    }
    kept.remove(&format!("{INFO}/RECORD.jws"));
    let host = case.host();
    assert_eq!(Vec::from_iter(host.keys()), Vec::from_iter(kept.keys()));
    let changed = Vec::from_iter(host.keys().filter(|name| host[*name] != before[*name]).cloned());
    assert_eq!(changed, [format!("{INFO}/METADATA"), format!("{INFO}/RECORD"), LIBRARY.into()]);

    let site = case.folder.path().join("site");
    for wheel in names(&case.out) {
        ZipArchive::new(File::open(case.out.join(wheel)).unwrap()).unwrap().extract(&site).unwrap();
    }
    // Its databases are a few files each, with no index.
    kpack().args(["check", "--allow", "missing_database_file"]).arg(&site).succeeds();
    let mut objects = Files::new();
    for archive in names(&site.join("pkg/.kpack")) {
        objects.extend(extracted(&site.join("pkg/.kpack").join(archive), &[]));
    }
    assert_same(&objects, &objects_of_libfat("lib/libfat.so"));
    let marker = b"kpack_search_paths\x91\xd9\x20../.kpack/my_pkg_@GFXARCH@.kpack";
    assert!(host[LIBRARY].windows(marker.len()).any(|bytes| bytes == marker));
}

#[test]
fn a_device_wheel_describes_itself() {
    let case = Case::new(&members());
    case.split().args(["--device-requires-dist", "libs-@GFXARCH@ == 7", "numpy"]).succeeds();
    let wheel = read(&case.device("gfx90a"));
    assert_eq!(
        info(&wheel, "METADATA"),
        "Metadata-Version: 2.4\nName: amd-dev-gfx90a\nVersion: 1.0+rocm7\n\
         Summary: GPU code of My-Pkg for gfx90a\nRequires-Dist: My-Pkg == 1.0+rocm7\n\
         Requires-Dist: libs-gfx90a == 7\nRequires-Dist: numpy\n\
         Description-Content-Type: text/plain\n\n\
         This package holds the GPU code of My-Pkg 1.0+rocm7 for gfx90a.\n\
         The device extras of My-Pkg install it.\n"
    );
    let generator = "Generator: rocm-kpack-split-python-wheels";
    assert_eq!(
        info(&wheel, "WHEEL"),
        format!("Wheel-Version: 1.0\n{generator}\nRoot-Is-Purelib: false\nTag: {TAG}\n")
    );
    assert_eq!(info(&wheel, "top_level.txt"), "pkg\n");
    let archives = Vec::from_iter(wheel.keys().filter(|name| name.ends_with(".kpack")));
    assert_eq!(
        archives,
        ["pkg/.kpack/my_pkg_gfx90a:xnack+.kpack", "pkg/.kpack/my_pkg_gfx90a:xnack-.kpack"]
    );
    let family = info(&read(&case.device("gfx12_0")), "METADATA");
    assert_mentions(&family, &["Name: amd-dev-gfx12-0\n", "== 1.0+rocm7\nRequires-Dist: numpy\n"]);
}

#[test]
fn extras_pull_in_all_that_a_gpu_can_use() {
    let case = Case::new(&members());
    case.split().succeeds();
    let metadata = info(&case.host(), "METADATA");
    assert_mentions(&metadata, &["\nRequires-Dist: rocm-bootstrap\n"]);
    assert_eq!(extra(&metadata, "gfx1100"), ["gfx11", "gfx1100", "gfx110x"]);
    assert_eq!(extra(&metadata, "gfx90a"), ["gfx90a"]);
    assert_eq!(extra(&metadata, "gfx1990"), ["gfx1990"]);
    assert_eq!(extra(&metadata, "all").len(), names(&case.out).len() - 1);
    assert!(!metadata.contains("variant_properties"));
}

/// A split wheel whose `gfx90a:xnack-` code has this bundle ID, which must be as long.
fn split_relabelled(id: &str) -> (Case, String) {
    let (mut members, old) = (members(), b"hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-");
    let library = members.get_mut(LIBRARY).unwrap();
    while let Some(at) = library.windows(old.len()).position(|bytes| bytes == old) {
        library[at..at + old.len()].copy_from_slice(id.as_bytes());
    }
    let case = Case::new(&members);
    case.split().succeeds();
    let metadata = info(&case.host(), "METADATA");
    (case, metadata)
}

#[test]
fn sramecc_generic_and_spirv_code_have_a_home() {
    let (case, metadata) = split_relabelled("hip-amdgcn-amd-amdhsa--gfx906:sramecc+");
    assert!(read(&case.device("gfx906")).contains_key("pkg/.kpack/my_pkg_gfx906:sramecc+.kpack"));
    assert_eq!(extra(&metadata, "gfx906"), ["gfx906"]);

    let (case, metadata) = split_relabelled("hipv4-amdgcn-amd-amdhsa--gfx11-generic");
    let wheel = read(&case.device("gfx11_generic"));
    assert!(wheel.contains_key("pkg/.kpack/my_pkg_gfx11-generic.kpack"));
    assert_eq!(extra(&metadata, "gfx1100"), ["gfx11", "gfx11-generic", "gfx1100", "gfx110x"]);
    assert_eq!(extra(&metadata, "gfx1151"), ["gfx11", "gfx11-generic"]);
    assert_eq!(extra(&metadata, "gfx1030"), ["gfx1030"]);

    let (case, metadata) = split_relabelled("hipv4-spirv64v-amd-amdhsa--amdgcnspirv");
    assert!(read(&case.device("amdgcnspirv")).contains_key("pkg/.kpack/my_pkg_amdgcnspirv.kpack"));
    assert_eq!(extra(&metadata, "gfx900"), ["amdgcnspirv", "gfx900"]);
    assert_eq!(extra(&metadata, "amdgcnspirv"), ["amdgcnspirv"]);
}

#[test]
fn a_variant_wheel_names_its_gpus_and_requires_their_wheels() {
    let case = Case::new(&members());
    case.split().args(["--generate-variant-wheel", "--variant-label", "amd"]).succeeds();
    let variant = read(&case.out.join(HOST.replace(".whl", "-amd.whl")));
    assert!(variant[LIBRARY] == case.host()[LIBRARY]);
    let metadata = info(&variant, "METADATA");
    let always = |line: &&str| line.starts_with("Requires-Dist: amd-dev-") && !line.contains(';');
    assert_eq!(metadata.lines().filter(always).count(), extra(&metadata, "all").len());
    assert_eq!(info(&case.host(), "METADATA").lines().filter(always).count(), 0);
    assert!(!metadata.contains("variant_properties"));
    let json: serde_json::Value = serde_json::from_str(&info(&variant, "variant.json")).unwrap();
    let gpus = ["gfx1030", "gfx1100", "gfx1990", "gfx900", "gfx90a"];
    assert_eq!(json["variants"], json!({"amd": {"amd": {"gfx_arch": gpus}}}));
    assert_eq!(json["providers"]["amd"]["requires"], json!(["rocm-bootstrap"]));
    assert_mentions(&info(&variant, "RECORD"), &["/variant.json,sha256="]);
}

#[test]
fn record_follows_the_standard() {
    let mut members = members();
    members.insert("pkg/a,\"b\"".into(), Vec::new());
    let case = Case::new(&members);
    case.split().succeeds();
    let empty = "\n\"pkg/a,\"\"b\"\"\",sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n";
    assert_mentions(&info(&case.host(), "RECORD"), &[empty]);
    for wheel in names(&case.out).iter().map(|name| read(&case.out.join(name))) {
        assert!(info(&wheel, "RECORD").ends_with(".dist-info/RECORD,,\n"));
        assert_eq!(info(&wheel, "RECORD").lines().count(), wheel.len());
    }
}

#[test]
fn device_wheels_spell_the_version_in_its_normal_form() {
    let mut members = members();
    let metadata = "Metadata-Version: 2.1\nName: My-Pkg\nVersion: v1.00+ROCm7\n";
    members.insert(format!("{INFO}/METADATA"), metadata.into());
    let case = Case::new(&members);
    case.split().succeeds();
    assert_mentions(&info(&read(&case.device("gfx90a")), "METADATA"), &["Version: 1.0+rocm7\n"]);
    assert_eq!(extra(&info(&case.host(), "METADATA"), "gfx90a"), ["gfx90a"]);
}

#[test]
fn metadata_is_read_as_people_save_it() {
    let head = "Metadata-Version: 2.1\r\nLicense: one\r\n \r\n Name: folded\r\nname:  My-Pkg \r\n\
                Version:\r\n 1.0+rocm7";
    for body in ["", "\r\n", "\r\n\r\nProse\r\n\r\nVersion: 2\r\n"] {
        let mut members = members();
        members.insert(format!("{INFO}/METADATA"), format!("\u{feff}{head}{body}").into());
        let case = Case::new(&members);
        case.split().succeeds();
        let text = info(&case.host(), "METADATA");
        assert!(
            text.starts_with(&format!("{head}\r\nRequires-Dist: rocm-bootstrap\r\n")),
            "{text}"
        );
        assert!(text.ends_with(&format!("\"device-all\"\r\n{}", body.get(2..).unwrap_or(""))));
        assert!(case.device("gfx1100").exists());
    }
}

#[test]
fn members_keep_their_modes_and_compression() {
    let case = Case::new(&members());
    case.split().succeeds();
    let form = |wheel: &std::path::Path, name: &str| {
        let mut zip = ZipArchive::new(File::open(wheel).unwrap()).unwrap();
        let file = zip.by_name(name).unwrap();
        (file.unix_mode().unwrap() & 0o777, file.compression(), file.compressed_size())
    };
    assert_eq!(form(&case.out.join(HOST), LIBRARY).0, 0o750);
    assert_eq!(form(&case.device("gfx90a"), DATABASES[0].0), form(&case.input, DATABASES[0].0));
    let archive = || form(&case.device("gfx1100"), "pkg/.kpack/my_pkg_gfx1100.kpack").1;
    assert_eq!(archive(), CompressionMethod::Stored);
    case.split().args(["--compression", "none"]).succeeds();
    assert_eq!(archive(), CompressionMethod::Deflated);
}

#[test]
fn the_bytes_depend_on_neither_threads_nor_place() {
    let (one, many) = (Case::new(&members()), Case::new(&members()));
    let tmp = many.folder.path().join("tmp");
    one.split().args(["-j", "1"]).succeeds();
    many.split().args(["-j", "7", "--verbose", "--tmp-dir"]).arg(&tmp).succeeds();
    assert_same(&files(&many.out), &files(&one.out));
    assert_eq!(names(&tmp), [""; 0]);
    let mut zip = ZipArchive::new(File::open(one.out.join(HOST)).unwrap()).unwrap();
    assert_eq!(zip.by_name(LIBRARY).unwrap().last_modified().unwrap().year(), 1980);
}

#[test]
fn folders_go_in_and_come_out() {
    let case = Case::new(&members());
    case.split().succeeds();
    let [tree, wheels, folders] =
        ["tree", "wheels", "folders"].map(|it| case.folder.path().join(it));
    ZipArchive::new(File::open(&case.input).unwrap()).unwrap().extract(&tree).unwrap();
    // What a folder hides stays hidden in the output, so these must hide nothing.
    kpack_tests::tools::tool("chmod").args(["-R", "ug+rX"]).arg(&tree).succeeds();
    split(&tree, &wheels, "pkg").succeeds();
    for input in [&case.input, &tree] {
        split(input, &folders, "pkg").args(["--output-format", "directory"]).succeeds();
        assert_eq!(names(&folders).len(), names(&case.out).len());
        for name in names(&case.out) {
            let expected = read(&case.out.join(&name));
            let from_tree = read(&wheels.join(&name));
            assert!(from_tree == expected, "{name}");
            let expected = expected.into_iter().map(|(name, bytes)| (name.into(), bytes)).collect();
            assert_same(&files(&folders.join(name.trim_end_matches(".whl"))), &expected);
        }
        let library = folders.join(HOST.trim_end_matches(".whl")).join(LIBRARY);
        assert_eq!(library.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }
}

#[test]
fn databases_replace_the_wheel_type() {
    let case = Case::new(&members());
    case.split().args(["--wheel-type", "torch-fat", "--databases", "rocblas"]).succeeds();
    let host = case.host();
    assert_eq!(DATABASES.map(|it| host.contains_key(it.0)), [false, true, true, true, true, true]);
}

#[test]
fn binaries_outside_the_root_stay_fat_and_are_named() {
    let (mut members, name) = (members(), "pkg_other/libz.so");
    members.insert(name.into(), fs::read(asset("hip/libfat_compressed.so")).unwrap());
    let case = Case::new(&members);
    let notes = String::from_utf8(case.split().exits_with(0).stderr).unwrap();
    assert_mentions(&notes, &["pkg_other/libz.so is outside the overlay root"]);
    assert!(case.host()[name] == members[name]);
    split(&case.input, &case.out, ".").succeeds();
    assert!(case.host()[name] != members[name]);
    assert!(read(&case.device("gfx1100")).contains_key(".kpack/my_pkg_gfx1100.kpack"));
}

#[test]
fn libraries_under_data_find_their_archives_once_installed() {
    const DATA: &str = "my_pkg-1.0+rocm7.data";
    let mut members = members();
    for name in ["platlib/other/libfat.so", "scripts/tool"] {
        members.insert(format!("{DATA}/{name}"), members[LIBRARY].clone());
    }
    let case = Case::new(&members);
    let notes = split(&case.input, &case.out, ".").exits_with(0).stderr;
    assert_mentions(&String::from_utf8_lossy(&notes), &["scripts/tool is outside"]);
    let site = case.folder.path().join("site");
    for wheel in [case.out.join(HOST), case.device("gfx900")] {
        ZipArchive::new(File::open(wheel).unwrap()).unwrap().extract(&site).unwrap();
    }
    fs::rename(site.join(DATA).join("platlib/other"), site.join("other")).unwrap();
    kpack().arg("check").arg(site.join("other/libfat.so")).args(["--target", "gfx900"]).succeeds();
    case.split().args(["--device-requires-dist", "not a requirement"]).fails_with(2);
}
