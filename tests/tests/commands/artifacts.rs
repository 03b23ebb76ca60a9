//! `kpack artifacts`, `pack-tree`, `unbundle`, and `kpack_tool`'s arguments.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use kpack_host::Archive;
use kpack_tests::cli::{extracted, kpack_in};
use kpack_tests::elf::structure::section;
use kpack_tests::files::{assert_same, files, names, put};
use kpack_tests::libfat::{libfat, objects_of_libfat, units};
use kpack_tests::product::{asset, scratch};
use kpack_tests::run::{Run, assert_mentions};
use tempfile::TempDir;

const SPLIT: &str = "artifacts split --artifact-dir in/blas_lib_all --artifact-prefix blas_lib \
                     --split-databases rocblas aotriton miopen";
const RECOMBINE: &str =
    "artifacts recombine --input-shards-dir shards --config c.json --output-dir out";
const DATABASES: [&str; 6] = [
    "lib/rocblas/library/TensileLibrary_gfx90a.dat",
    "lib/rocblas/library/TensileLibrary_gfx90a-xnack+.hsaco",
    "lib/rocblas/library/TensileLibrary_gfx90a-xnack-.hsaco",
    "lib/rocblas/library/gfx1100/TensileManifest.txt",
    "lib/aotriton.images/amd-gfx110x/flash/k.aks2",
    "share/miopen/db/gfx90a68.HIP.fdb.txt",
];

fn artifact() -> TempDir {
    let dir = scratch();
    let root = dir.path().join("in/blas_lib_all");
    put(root.join("artifact_manifest.txt"), "b/stage\nabsent/stage\na/stage\n");
    put(root.join("b/stage/lib/libfat.so"), fs::read(libfat()).unwrap());
    put(root.join("a/stage/bin/app"), fs::read(asset("hip/fat_app")).unwrap());
    for path in DATABASES.into_iter().chain(["lib/rocblas/library/TensileLibrary_fallback.dat"]) {
        put(root.join("b/stage").join(path), path);
    }
    dir
}

fn sharded(config_tail: &str) -> TempDir {
    let dir = artifact();
    for (shard, targets) in [("s1", "gfx90a"), ("s2", "gfx1100 gfx1030")] {
        kpack_in(
            dir.path(),
            &format!("{SPLIT} --gpu-targets {targets} --output-dir shards/{shard}"),
        )
        .succeeds();
    }
    let groups = r#""dc": {"architectures": ["gfx90a"]},
        "desk": {"display_name": "Desktop", "architectures": ["gfx1100", "gfx1030", "gfx1201"]}"#;
    let config = format!(
        "{{\"primary_shard\": \"s1\",\n\"architecture_groups\": {{{groups}}}{config_tail}}}"
    );
    put(dir.path().join("c.json"), config);
    dir
}

/// Overlays every prefix of these artifacts on `root`.
fn install(artifacts: &[&Path], root: &Path) {
    for artifact in artifacts {
        for prefix in fs::read_to_string(artifact.join("artifact_manifest.txt")).unwrap().lines() {
            files(&artifact.join(prefix))
                .into_iter()
                .for_each(|(path, bytes)| put(root.join(path), bytes));
        }
    }
}

#[test]
fn split_gives_amds_layout() {
    let dir = artifact();
    kpack_in(
        dir.path(),
        &format!("{SPLIT} --output-dir out --verbose --tmp-dir t --clang-offload-bundler x"),
    )
    .succeeds();
    let out = dir.path().join("out");
    let targets = [
        "generic",
        "gfx1030",
        "gfx1100",
        "gfx110x",
        "gfx900",
        "gfx90a",
        "gfx90a:xnack+",
        "gfx90a:xnack-",
    ];
    assert_eq!(names(&out), targets.map(|it| format!("blas_lib_{it}")));
    let manifest = |target| {
        fs::read_to_string(out.join(format!("blas_lib_{target}/artifact_manifest.txt"))).unwrap()
    };
    assert_eq!(
        [manifest("generic"), manifest("gfx1100"), manifest("gfx110x")],
        ["b/stage\na/stage\n", "a/stage\nb/stage\n", "b/stage\n"]
    );

    let archive =
        Archive::open(out.join("blas_lib_gfx1100/a/stage/.kpack/blas_lib_gfx1100.kpack")).unwrap();
    assert_eq!((archive.index().group(), archive.index().family()), ("blas_lib", "gfx1100"));
    let entry = archive.index().find("b/stage/lib/libfat.so#2", "gfx1100").unwrap();
    let metadata =
        b"\x82\xa6target\xd9\x20hipv4-amdgcn-amd-amdhsa--gfx1100\xadsource_prefix\xa7b/stage";
    assert_eq!(entry.metadata, metadata);
    assert_eq!(files(&out.join("blas_lib_gfx90a/b")).len(), 4);
    assert_eq!(
        names(&out.join("blas_lib_generic/b/stage/lib/rocblas/library")),
        ["TensileLibrary_fallback.dat"]
    );
    kpack_in(dir.path(), "artifacts verify --artifacts-dir out").succeeds();

    kpack_in(dir.path(), "artifacts split --batch-artifact-parent-dir in --output-dir batch --split-databases rocblas,aotriton,miopen").succeeds();
    assert_same(&files(&dir.path().join("batch")), &files(&out));
}

#[test]
fn a_filter_keeps_every_variant_and_family_and_reports_the_rest() {
    let dir = artifact();
    let said = kpack_in(dir.path(), &format!("{SPLIT} --output-dir out --gpu-targets gfx90a"))
        .exits_with(0);
    assert_mentions(&String::from_utf8_lossy(&said.stderr), &["dropped", "gfx1030", "gfx110x"]);
    assert_eq!(files(&dir.path().join("out/blas_lib_gfx90a/b/stage/lib/rocblas")).len(), 3);
    kpack_in(
        dir.path(),
        &format!("{SPLIT} --output-dir navi --gpu-targets gfx1100 --host-artifact-target host"),
    )
    .succeeds();
    assert_eq!(
        names(&dir.path().join("navi")),
        ["blas_lib_gfx1100", "blas_lib_gfx110x", "blas_lib_host"]
    );
    let error = kpack_in(dir.path(), &format!("{SPLIT} --output-dir none --gpu-targets gfx942"))
        .fails_with(1);
    assert_mentions(&error, &["no code for gfx942"]);
    assert!(!dir.path().join("none").exists());
}

#[test]
fn links_modes_folders_and_odd_names_survive_both_steps() {
    let dir = sharded("");
    let stage = dir.path().join("in/blas_lib_all/b/stage");
    let odd = OsStr::from_bytes(b"caf\xe9");
    put(stage.join(odd), "x");
    fs::set_permissions(stage.join(odd), PermissionsExt::from_mode(0o751)).unwrap();
    fs::hard_link(stage.join(odd), stage.join("twin")).unwrap();
    symlink("libfat.so", stage.join("lib/libfat.so.1")).unwrap();
    fs::create_dir(stage.join("empty")).unwrap();
    kpack_in(dir.path(), &format!("{SPLIT} --gpu-targets gfx90a --output-dir shards/s1"))
        .succeeds();
    kpack_in(dir.path(), RECOMBINE).succeeds();
    let stage = dir.path().join("out/blas_lib_generic/b/stage");
    let (file, twin) =
        (stage.join(odd).metadata().unwrap(), stage.join("twin").metadata().unwrap());
    assert_eq!((file.mode() & 0o777, file.ino()), (0o751, twin.ino()));
    assert_eq!(fs::read_link(stage.join("lib/libfat.so.1")).unwrap(), Path::new("libfat.so"));
    assert!(stage.join("empty").is_dir());
}

#[test]
fn two_shards_recombine_and_load_on_the_targets_of_both() {
    let dir = sharded("");
    kpack_in(dir.path(), RECOMBINE).succeeds();
    let out = dir.path().join("out");
    assert_eq!(names(&out), ["blas_lib_dc", "blas_lib_desk", "blas_lib_generic"]);
    kpack_in(dir.path(), "artifacts verify --artifacts-dir out").succeeds();
    let [generic, dc, desk] =
        ["generic", "dc", "desk"].map(|it| out.join(format!("blas_lib_{it}")));
    let root = dir.path().join("root");
    install(&[&generic, &dc], &root);
    kpack_in(&root, "check . --target gfx1100").fails_with(1);
    install(&[&desk], &root);
    kpack_in(&root, "check lib/libfat.so --target gfx90a:xnack+,gfx90a:xnack-,gfx1100,gfx1030")
        .succeeds();
    let mut expected = objects_of_libfat("b/stage/lib/libfat.so");
    expected.retain(|path, _| !path.to_str().unwrap().contains("gfx900"));
    assert_same(&extracted(&root.join("lib/libfat.so"), &[]), &expected);
    for path in DATABASES {
        assert_eq!(fs::read_to_string(root.join(path)).unwrap(), path);
    }
}

#[test]
fn recombine_honours_each_validation_option() {
    let missing = sharded(r#", "validation": {"error_on_missing_architecture": true}"#);
    assert_mentions(&kpack_in(missing.path(), RECOMBINE).fails_with(1), &["gfx1201"]);
    assert!(!missing.path().join("out").exists());

    let matching = sharded(r#", "validation": {"verify_generic_artifacts_match": true}"#);
    kpack_in(matching.path(), RECOMBINE).succeeds();
    put(
        matching.path().join(
            "shards/s2/blas_lib_generic/b/stage/lib/rocblas/library/TensileLibrary_fallback.dat",
        ),
        "?",
    );
    assert_mentions(
        &kpack_in(matching.path(), RECOMBINE).fails_with(1),
        &["TensileLibrary_fallback.dat", "differs"],
    );

    let lenient = r#", "validation": {"error_on_duplicate_device_code": false}"#;
    for (dir, status) in [(sharded(""), 1), (sharded(lenient), 0)] {
        put(dir.path().join("in/blas_lib_all/b/stage").join(DATABASES[0]), "from s3");
        kpack_in(dir.path(), &format!("{SPLIT} --gpu-targets gfx90a --output-dir shards/s3"))
            .succeeds();
        assert_mentions(
            &kpack_in(dir.path(), RECOMBINE).fails_with(status),
            &["s1", "s3", "gfx90a"],
        );
        let shipped =
            fs::read_to_string(dir.path().join("out/blas_lib_dc/b/stage").join(DATABASES[0]));
        assert_eq!(shipped.ok().as_deref(), (status == 0).then_some(DATABASES[0]));
    }
}

#[test]
fn shards_whose_binaries_ask_for_other_keys_are_refused() {
    let dir = sharded("");
    let generic = dir.path().join("shards/s2/blas_lib_generic");
    fs::copy(generic.join("a/stage/bin/app"), generic.join("b/stage/lib/libfat.so")).unwrap();
    assert_mentions(&kpack_in(dir.path(), RECOMBINE).fails_with(1), &["libfat.so", "wrong code"]);
}

#[test]
fn text_works_as_people_save_it_and_a_fault_gets_its_line() {
    let dir = sharded("");
    let (manifest, config) =
        (dir.path().join("in/blas_lib_all/artifact_manifest.txt"), dir.path().join("c.json"));
    let typed = "\u{feff} b/stage/ \r\n\r\n\t.\\a\\stage\r\nb/stage";
    for saved in
        [typed.as_bytes().to_vec(), typed.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        put(&manifest, saved);
        let out = scratch();
        kpack_in(dir.path(), &format!("{SPLIT} --gpu-targets gfx90a --output-dir"))
            .arg(out.path())
            .succeeds();
        assert_same(&files(out.path()), &files(&dir.path().join("shards/s1")));
    }
    for wrong in ["a/stage\n\n../up\n", "\r\n\r\n/etc\r\n"] {
        put(&manifest, wrong);
        let error = kpack_in(dir.path(), &format!("{SPLIT} --output-dir o")).fails_with(1);
        assert_mentions(&error, &["artifact_manifest.txt", "line 3", "inside the artifact"]);
    }

    let good = fs::read_to_string(&config).unwrap();
    put(
        &config,
        format!("\u{feff}\r\n{}\r\n", good.replace('\n', "\r\n").replace("gfx90a", " GFX90A ")),
    );
    kpack_in(dir.path(), RECOMBINE).succeeds();
    let faults = [
        ("gfx1030", "navi21", "line 3"),
        ("\"dc\"", "\"../dc\"", "line 2"),
        ("\"s1\",", "\"s1\"", "line 2"),
    ];
    for (from, to, line) in faults {
        put(&config, good.replace(from, to));
        assert_mentions(&kpack_in(dir.path(), RECOMBINE).fails_with(1), &["c.json", line]);
    }
}

#[test]
fn a_manifest_line_that_would_lose_files_is_refused() {
    let dir = sharded("");
    let commands = [
        ("in/blas_lib_all", &*format!("{SPLIT} --output-dir out")),
        ("shards/s1/blas_lib_generic", RECOMBINE),
        ("shards/s1/blas_lib_generic", "artifacts verify --artifacts-dir shards/s1"),
    ];
    for line in ["\"b/stage\"", "'b/stage'", "b/stage # the library", "B/Stage", "b/stgae"] {
        for (artifact, command) in commands {
            let manifest = dir.path().join(artifact).join("artifact_manifest.txt");
            put(manifest, format!("absent/stage\na/stage\n{line}\n"));
            let said = kpack_in(dir.path(), command).exits_with(1);
            let said = String::from_utf8([said.stdout, said.stderr].concat()).unwrap();
            assert_mentions(&said, &["artifact_manifest.txt: line 3", line, "b/stage/lib/"]);
            assert!(!dir.path().join("out").exists());
        }
    }
}

#[test]
fn an_absent_prefix_or_a_stray_file_alone_is_no_fault() {
    let dir = artifact();
    let root = dir.path().join("in/blas_lib_all");
    fs::create_dir(root.join("empty")).unwrap();
    symlink("a/stage", root.join("link")).unwrap();
    put(root.join("artifact_manifest.txt"), "# prefixes\nabsent\nlink\nb/stage\n");
    kpack_in(dir.path(), &format!("{SPLIT} --output-dir one")).succeeds();
    put(root.join("artifact_manifest.txt"), "b/stage\n");
    kpack_in(dir.path(), &format!("{SPLIT} --output-dir two")).succeeds();
}

#[test]
fn text_in_another_encoding_is_refused_with_the_cause() {
    let dir = sharded("");
    let split = format!("{SPLIT} --output-dir out");
    for (name, command) in
        [("in/blas_lib_all/artifact_manifest.txt", &*split), ("c.json", RECOMBINE)]
    {
        let text = fs::read_to_string(dir.path().join(name)).unwrap();
        let unmarked = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        for (saved, cause) in [
            ([text.as_bytes(), b"caf\xe9"].concat(), "not UTF-8"),
            (unmarked(u16::to_le_bytes), "no byte-order mark"),
            (unmarked(u16::to_be_bytes), "no byte-order mark"),
        ] {
            put(dir.path().join(name), saved);
            assert_mentions(&kpack_in(dir.path(), command).fails_with(1), &[name, cause]);
        }
    }
}

#[test]
fn a_configuration_is_checked_to_its_end() {
    let dir = sharded("");
    let config = dir.path().join("c.json");
    let good = fs::read_to_string(&config).unwrap();
    for (text, cause) in [
        (good.replace("[\"gfx90a\"]", "[]"), "line 2: this must not be empty"),
        (r#"{"primary_shard": "s1", "architecture_groups": {}}"#.into(), "must not be empty"),
        (good.replace("\"desk\"", "\"dc\""), "two groups are called"),
        (format!("{good}}}"), "trailing characters"),
    ] {
        put(&config, text);
        assert_mentions(&kpack_in(dir.path(), RECOMBINE).fails_with(1), &["c.json", cause]);
    }
    put(&config, good.replace("display_name", "title"));
    let notes = String::from_utf8(kpack_in(dir.path(), RECOMBINE).exits_with(0).stderr).unwrap();
    assert_mentions(&notes, &["\"title\" is ignored", "are display_name, architectures"]);
}

#[test]
fn split_refuses_an_output_inside_and_a_half_split_input() {
    let dir = sharded("");
    let inside =
        kpack_in(dir.path(), &format!("{SPLIT} --output-dir in/blas_lib_all/out")).fails_with(1);
    assert_mentions(&inside, &["inside the input"]);
    let app = "a/stage/bin/app";
    fs::copy(
        dir.path().join("shards/s1/blas_lib_generic").join(app),
        dir.path().join("in/blas_lib_all").join(app),
    )
    .unwrap();
    let mixed = kpack_in(dir.path(), &format!("{SPLIT} --output-dir o")).fails_with(1);
    assert_mentions(&mixed, &["app", "libfat.so", "split already"]);
}

#[test]
fn verify_names_each_kind_of_fault() {
    let dir = sharded("");
    let shard = dir.path().join("shards/s2");
    put(shard.join("blas_lib_generic/b/stage/libfat2.so"), fs::read(libfat()).unwrap());
    put(shard.join("blas_lib_gfx1100/b/stage/TensileLibrary_gfx942.co"), "");
    put(shard.join("blas_lib_gfx1030/b/stage/.kpack/cut.kpack"), "KPAK");
    fs::remove_file(shard.join("blas_lib_gfx110x/artifact_manifest.txt")).unwrap();
    let said = kpack_in(&shard, "artifacts verify --artifacts-dir .").exits_with(1).stdout;
    let said = String::from_utf8(said).unwrap();
    assert_mentions(
        &said,
        &["libfat2.so", "TensileLibrary_gfx942.co", "cut.kpack", "artifact_manifest.txt"],
    );
    assert_eq!(said.lines().count(), 4, "{said}");
}

#[test]
fn pack_tree_makes_one_archive_that_the_loader_can_use() {
    let dir = artifact();
    let line = "pack-tree --input in/blas_lib_all/b/stage --output out --group-name blas --gfx-arch-family gfx110X \
                --gfx-arches gfx1100,gfx1101 --max-workers 2 --compression zstd --compression-level 5";
    kpack_in(dir.path(), line).succeeds();
    assert_eq!(names(&dir.path().join("out/.kpack")), ["blas-gfx110X.kpack"]);
    let archive = Archive::open(dir.path().join("out/.kpack/blas-gfx110X.kpack")).unwrap();
    assert!(archive.targets().take(3).eq(["gfx1100", "gfx1101", "gfx1030"]));
    assert_same(
        &extracted(&dir.path().join("out/lib/libfat.so"), &[]),
        &objects_of_libfat("lib/libfat.so"),
    );
    // The files of its databases have only the names of real ones.
    kpack_in(dir.path(), "check out --allow damaged_file:lib/rocblas").succeeds();

    let mut one = kpack_in(
        dir.path(),
        "extract out/.kpack/blas-gfx110X.kpack lib/libfat.so#1 gfx900 --output k.co",
    );
    one.succeeds();
    assert_eq!(
        fs::read(dir.path().join("k.co")).unwrap(),
        archive.fetch("lib/libfat.so#1", "gfx900").unwrap()
    );
    let summary = kpack_in(dir.path(), "list out/.kpack/blas-gfx110X.kpack -s").succeeds();
    assert_mentions(&summary, &["blas", "gfx110X", "Total kernels: 15"]);
}

#[test]
fn unbundle_names_entries_by_id_and_numbers_repeats() {
    let dir = scratch();
    let fat = fs::read(libfat()).unwrap();
    put(dir.path().join("libfat.so"), &fat);
    kpack_in(dir.path(), "unbundle libfat.so").succeeds();
    let all = files(&dir.path().join("libfat.unbundled"));
    assert_eq!(all.len(), 18);
    assert!(all.keys().any(|name| {
        name.to_str().is_some_and(|it| it.starts_with("host") && it.ends_with("_6.elf"))
    }));

    let first = &fat[section(&fat, ".hip_fatbin")];
    let next = (4096..).step_by(4096).find(|&at| first[at..].starts_with(b"__CLANG")).unwrap();
    put(dir.path().join("one.co"), &first[..next]);
    kpack_in(dir.path(), "unbundle one.co -o one --gfx-arch gfx90a").succeeds();
    let variants = units().remove(0).objects.into_iter().filter(|it| it.0.starts_with("gfx90a"));
    let expected = variants
        .map(|(target, code)| (format!("hipv4-amdgcn-amd-amdhsa--{target}.hsaco").into(), code));
    assert_same(&files(&dir.path().join("one")), &expected.collect());
    kpack_in(dir.path(), "unbundle one.co libfat.so -o both").fails_with(2);
}

#[test]
fn two_builds_are_not_mixed() {
    let dir = artifact();
    let (dir, mut rebuilt) = (dir.path(), fs::read(libfat()).unwrap());
    kpack_in(dir, &format!("{SPLIT} --output-dir o")).succeeds();
    let code = &units()[0].objects["gfx900"];
    let at = rebuilt.windows(code.len()).position(|it| it == code).unwrap();
    rebuilt[at + code.len() / 2] ^= 1;
    put(dir.join("in/blas_lib_all/b/stage/lib/libfat.so"), rebuilt);
    let again =
        kpack_in(dir, &format!("{SPLIT} --gpu-targets gfx1100 --output-dir o")).fails_with(1);
    assert_mentions(&again, &["blas_lib_gfx900.kpack", "another build"]);

    for (path, bytes) in files(&dir.join("in/blas_lib_all")) {
        put(dir.join("in/blas_lib_other").join(path), bytes);
    }
    let batch = "artifacts split --batch-artifact-parent-dir in --output-dir batch";
    assert_mentions(&kpack_in(dir, batch).fails_with(1), &["blas_lib_other", "two shards"]);
}

#[test]
fn recombine_refuses_what_would_ship_without_its_code() {
    let dir = sharded("");
    let config = |groups: &str| {
        let strict = r#""validation": {"error_on_missing_architecture": true}"#;
        let text = format!(
            "{{\"primary_shard\": \"s1\", {strict},\n\"architecture_groups\": {{{groups}}}}}"
        );
        put(dir.path().join("c.json"), text);
        kpack_in(dir.path(), RECOMBINE).fails_with(1)
    };
    let group = |target: &str| format!(r#""d": {{"architectures": ["{target}"]}}"#);
    assert_mentions(&config(&group("gfx1102")), &["no shard has", "gfx1102"]);
    assert_mentions(
        &config(&[group("gfx1100"), group("gfx90a")].join(",")),
        &["line 2", "two groups"],
    );

    let shard = files(&dir.path().join("shards/s2"));
    let (path, bytes) = shard.iter().find(|it| it.0.ends_with("blas_lib_gfx1100.kpack")).unwrap();
    put(dir.path().join("shards/s2").join(path), &bytes[..bytes.len() - 1]);
    assert_mentions(&config(&group("gfx1100")), &["blas_lib_gfx1100.kpack"]);
    assert!(!dir.path().join("out").exists());
}
