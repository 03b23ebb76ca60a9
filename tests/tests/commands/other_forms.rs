//! GPU code that is in no executable or shared library.

use std::fs;
use std::path::Path;

use kpack_tests::catalog::LLVM;
use kpack_tests::cli::{causes, extracted, kpack_in, listed};
use kpack_tests::files::{assert_same, files, put};
use kpack_tests::hip::Clang;
use kpack_tests::libfat::{build_of_libfat, object_of_build, units};
use kpack_tests::product::scratch;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::tool;
use kpack_tests::{require, wheel};
use serde_json::Value;

/// The format and the targets of each file, as `scan --json` gives them.
fn scanned(dir: &Path, path: &str) -> Vec<String> {
    let rows: Vec<Value> =
        serde_json::from_str(&kpack_in(dir, &format!("scan --json {path}")).succeeds()).unwrap();
    rows.iter()
        .map(|row| {
            format!("{} {}", row["format"].as_str().unwrap_or("-"), row["targets"]).replace('"', "")
        })
        .collect()
}

#[test]
fn object_files_and_static_libraries_are_read_and_slimmed() {
    require!(LLVM);
    for flags in [&[][..], &["--offload-compress"], &["-fgpu-rdc"]] {
        let dir = scratch();
        let dir = dir.path();
        fs::create_dir(dir.join("t")).unwrap();
        let compile = |name: &str| {
            Clang::kernel(name, &["gfx900", "gfx1100"])
                .flags(flags)
                .build(dir.join(format!("t/{name}.o")))
                .unwrap()
        };
        put(dir.join("a member with a long and odd name"), "odd");
        let members =
            [compile("saxpy"), dir.join("a member with a long and odd name"), compile("reduce")];
        tool("llvm-ar").arg("rcs").arg(dir.join("t/libk.a")).args(members).succeeds();
        let both = "[gfx1100,gfx900]";
        assert_eq!(
            scanned(dir, "t"),
            ["static_library", "object", "object"].map(|form| format!("{form} {both}"))
        );
        assert_eq!(listed(&dir.join("t/libk.a")).len(), 4);
        assert_eq!(causes(dir, "t/libk.a --target gfx942"), ["not_built_for_gpu"]);
        let output = kpack_in(dir, "kernels t/libk.a").exits_with(0);
        let expected = if flags == ["-fgpu-rdc"] { "not compiled yet" } else { "reduce" };
        assert_mentions(
            str::from_utf8(&[output.stdout, output.stderr].concat()).unwrap(),
            &[expected],
        );

        let kept = extracted(&dir.join("t"), &["--target", "gfx900"]);
        let symbols = || {
            tool("llvm-nm")
                .args(["--print-armap", "--format=just-symbols"])
                .arg(dir.join("t/libk.a"))
                .succeeds()
        };
        let before = symbols();
        kpack_in(dir, "slim t --keep gfx900 --yes").succeeds();
        assert_same(&extracted(&dir.join("t"), &[]), &kept);
        assert_eq!(symbols(), before);
        if flags == ["-fgpu-rdc"] {
            let arguments = "--unbundle --type=o --targets=hip-amdgcn-amd-amdhsa--gfx900 --input=t/saxpy.o --output=bitcode";
            tool("clang-offload-bundler").current_dir(dir).args(arguments.split(' ')).succeeds();
            assert!(
                fs::read(dir.join("bitcode")).unwrap() == kept[Path::new("saxpy.o#0.gfx900.hsaco")]
            );
        }
    }
}

#[test]
fn loose_objects_are_seen_and_kept_and_loose_bundles_slimmed() {
    let dir = scratch();
    let dir = dir.path();
    for target in ["gfx900", "gfx1100"] {
        put(dir.join(format!("t/hsa/{target}/k.co")), object_of_build(0, 0, target));
    }
    put(dir.join("t/k.bundle"), &build_of_libfat(0)[units()[0].bundle.clone()]);
    assert_eq!(scanned(dir, "t/hsa"), ["code_object [gfx1100]", "code_object [gfx900]"]);
    assert_eq!(listed(&dir.join("t")).len(), 7);
    assert_eq!(causes(dir, "t --target gfx900"), [""; 0]);
    assert_eq!(causes(dir, "t --target gfx1030"), ["no_database_for_gpu"]);
    assert_mentions(&kpack_in(dir, "slim t --keep gfx900 --yes").notes(), &["loose code objects"]);
    assert_eq!(scanned(dir, "t")[2], "bundle [gfx900]");
    assert_eq!(files(&dir.join("t")).len(), 3);
}

#[test]
fn databases_are_known_as_they_ship_from_any_folder() {
    for (file, expected) in [
        ("usr/lib/rocblas/5.1.0/library/Kernels.so-000-gfx1030.hsaco", "rocblas [gfx1030]"),
        ("lib/hipblaslt/library/TensileLibrary_gfx942.dat.zlib", "hipblaslt [gfx942]"),
        ("lib/hipblaslt/library/gfx90a:xnack-/TensileManifest.txt", "hipblaslt [gfx90a:xnack-]"),
        ("share/miopen/db/gfx90878.db", "miopen [gfx908]"),
        ("share/miopen/db/gfx803_36.HIP.fdb.txt", "miopen [gfx803]"),
        ("bin/gfx1030_36.HIP.fdb.txt", "- []"),
        ("bin/gfx1030_results.db", "- []"),
    ] {
        let dir = scratch();
        put(dir.path().join(file), "data");
        for folder in Path::new(file).ancestors().skip(1) {
            assert_eq!(
                scanned(dir.path(), &format!("./{}", folder.display())),
                [expected],
                "{file} from {folder:?}"
            );
        }
    }
    // On Windows, MIOpen's files lie beside it.
    let dir = scratch();
    put(dir.path().join("bin/gfx1030_36.HIP.fdb.txt"), "data");
    put(dir.path().join("bin/MIOpen.dll"), "");
    assert_eq!(scanned(dir.path(), "bin"), ["- []", "miopen [gfx1030]"]);
}

#[test]
fn a_wheel_is_read_like_a_folder() {
    let case = wheel::Case::new(&wheel::members());
    let dir = case.folder.path();
    assert!(scanned(dir, wheel::HOST).contains(&"aotriton [gfx110x]".to_owned()));
    assert_eq!(extracted(&case.input, &[]).len(), 15);
    assert_mentions(
        &kpack_in(dir, &format!("kernels {}", wheel::HOST)).succeeds(),
        &["pkg/lib/libfat.so#0", "saxpy"],
    );
    let report = kpack_in(dir, &format!("check {} --target gfx942", wheel::HOST)).exits_with(1);
    assert_mentions(
        str::from_utf8(&report.stdout).unwrap(),
        &[&format!("FAIL {}/{}", wheel::HOST, wheel::LIBRARY)],
    );
    kpack_in(dir, &format!("slim {} --keep gfx1100 --yes", wheel::HOST)).fails_with(2);
}

#[test]
fn what_cannot_be_read_is_named_as_not_examined() {
    require!(LLVM);
    let dir = scratch();
    let dir = dir.path();
    put(dir.join("t/a.deb"), b"!<arch>\ndebian-binary   ");
    put(dir.join("t/b.zst"), zstd::encode_all(&build_of_libfat(0)[..], 1).unwrap());
    put(dir.join("t/c.a"), b"!<arch>\ncut short");
    put(dir.join("t/d.hsaco"), &object_of_build(0, 0, "gfx900")[..100]);
    put(dir.join("object"), object_of_build(0, 0, "gfx900"));
    for (name, section) in [("e.so", ".rodata"), ("f.so", ".llvm.offloading")] {
        put(
            dir.join("data.s"),
            format!(".section {section},\"a\"\n.incbin \"{}\"\n", dir.join("object").display()),
        );
        Clang::link([dir.join("data.s")])
            .flags(["-shared"])
            .build(dir.join("t").join(name))
            .unwrap();
    }
    assert_eq!(scanned(dir, "t"), ["not_examined []"; 6]);
    for line in ["scan t", "list t", "check t", "size t", "slim t --keep gfx900"] {
        assert_eq!(kpack_in(dir, line).notes().matches("not examined").count(), 6, "{line}");
    }
    assert!(!kpack_in(dir, "scan t").succeeds().contains("There is no GPU code."));
}
