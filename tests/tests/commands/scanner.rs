//! The scanner's API, the database handlers, and `kpack scan`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use kpack_host::scan::{Artifact, Database, Found, Handler, Kind, Recognizer, Scanner};
use kpack_host::{Error, ErrorKind};
use kpack_tests::cli::kpack_in;
use kpack_tests::files::put;
use kpack_tests::libfat::{libfat, units};
use kpack_tests::product::{build_dir, scratch};
use kpack_tests::run::{Run, assert_mentions};
use serde_json::{Value, json};

/// Handler, path and target; `-` for a file that no handler takes.
const EXAMPLES: &str = "
    rocblas lib/rocblas/library/Kernels.so-000-gfx90a-xnack+.hsaco gfx90a-xnack+
    rocblas lib/rocblas/library/TensileLibrary_Type_HH_fallback.dat -
    rocblas lib/rocblas/library/gfx942/TensileManifest.txt gfx942
    rocblas lib/rocblas/library/gfx942/TensileLibrary_gfx1100.co gfx1100
    rocblas lib/rocblas/library/notes_gfx942.txt -
    rocblas lib/rocblas/library/gfx1250v0/a.dat.gz -
    rocblas lib/rocblas/Tensile_gfx942.dat -
    hipblaslt lib/hipblaslt/library/gfx1250v0/TensileManifest.txt gfx1250
    hipblaslt lib/hipblaslt/library/TensileLibrary_gfx1250-strict.dat gfx1250-strict
    hipsparselt lib/hipsparselt/library/TensileLibrary_gfx950.co gfx950
    aotriton lib/aotriton.images/amd-gfx110x/flash/attn_fwd/k.aks2 gfx110x
    aotriton lib/aotriton.images/amd-gfx11xx/k.aks2 gfx11
    aotriton lib/aotriton.images/amd-gfx120x/k.aks2 gfx12_0
    aotriton lib/aotriton.images/amd-gfx942 -
    miopen share/miopen/db/gfx90878.HIP.fdb.txt gfx908
    miopen share/miopen/db/gfx942130.db.txt gfx942
    miopen share/miopen/db/gfx1250-strict256.db.txt gfx1250-strict
    miopen share/miopen/db/gfx90a.kdb gfx90a
    miopen share/miopen/db/gfx803_36.db.txt gfx803
    miopen share/miopen/db/gfx942.readme -
    miopen lib/libMIOpenCKGroupedConv_gfx942.so gfx942
    miopen bin/MIOpenCKGroupedConv_gfx1100.dll gfx1100
    composablekernel lib/libdevice_conv_operations_gfx950_xnackp.a gfx950
    composablekernel lib/libdevice_conv_operations_gfx11_generic.a -
    composablekernel lib/device_conv_operations_gfx1250_strict.lib gfx1250-strict
    composablekernel lib/cmake/composable_kerneldevice_conv_operations_gfx90a_xnack_Targets-release.cmake gfx90a
    hipkernelprovider lib/engines/arch_content/sdpa/gfx942/gfx950/k.co gfx942
    hipkernelprovider lib/engines/test_arch_content/gfx950/k.co gfx950
    hipkernelprovider lib/engines/arch_content/gfx90a -
    hotswap_cache share/rocjitsu/translations/gfx1250-b0-a0/v1/HASH.man gfx1250
    hotswap_cache share/rocjitsu/translations/gfx1250-b0-a0/v1/HASH0.obj -
    hotswap_cache x/share/rocjitsu/translations/gfx1250-b0-a0/v1/HASH.obj -";

fn scan(scanner: &Scanner, root: &Path) -> Vec<(PathBuf, Kind, Option<Database>)> {
    let mut all = Vec::new();
    let keep = |found: &Found, database| {
        all.push((found.relative.clone(), found.kind.clone(), database));
        Ok::<_, Error>(())
    };
    scanner.scan(root, keep).unwrap();
    all
}

#[test]
fn every_handler_keys_its_files_and_no_others() {
    let (tree, examples) = (scratch(), EXAMPLES.replace("HASH", &"0a".repeat(32)));
    let mut expected = Vec::new();
    for line in examples.lines().skip(1) {
        let [handler, path, target] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!()
        };
        let target = Some(target).filter(|&it| it != "-");
        assert_eq!(
            Handler::named(handler).unwrap().target_of(path.as_ref()).as_deref(),
            target,
            "{path}"
        );
        // Only the name of a prefix starts a path that is to be packaged, but a scan may start anywhere.
        if path.starts_with("x/") {
            continue;
        }
        put(tree.path().join(path), "data");
        expected.push((PathBuf::from(path), target.map(|it| (handler.to_owned(), it.to_owned()))));
    }
    let mut reported = Vec::new();
    for (relative, kind, database) in scan(&Scanner::new(), tree.path()) {
        match (database, kind) {
            (Some(Database { name, artifacts, .. }), _) => {
                reported.extend(
                    artifacts.into_iter().map(|it| (it.path, Some((name.clone(), it.target)))),
                );
            }
            (None, Kind::Other) => reported.push((relative, None)),
            (None, other) => assert_eq!(other, Kind::Directory),
        }
    }
    reported.sort();
    expected.sort();
    assert_eq!(reported, expected);
}

/// Takes a folder named `tuned`, unless it holds a file named `decline`.
#[derive(Debug)]
struct Tuned;

impl Recognizer for Tuned {
    fn may_match(&self, relative: &Path, is_folder: bool) -> bool {
        is_folder && relative.ends_with("tuned")
    }

    fn recognize(&self, root: &Path, relative: &Path) -> kpack_host::Result<Option<Database>> {
        let files =
            ["gfx1100", "gfx900"].map(|it| Artifact::new(relative.join(format!("{it}.db")), it));
        Ok((!root.join(relative).join("decline").exists())
            .then(|| Database::new("tuned", files.into())))
    }
}

#[test]
fn a_users_recognizer_claims_files_or_declines() {
    let tree = scratch();
    for path in [
        "a/tuned/gfx900.db",
        "a/tuned/gfx1100.db",
        "a/tuned/other",
        "b/tuned/decline",
        "b/tuned/gfx900.db",
    ] {
        put(tree.path().join(path), "");
    }
    let mut found = scan(&Scanner::new().recognizer(Tuned), tree.path());
    found.retain(|it| it.1 != Kind::Directory || it.2.is_some());
    let paths: Vec<_> = found.iter().map(|it| it.0.to_str().unwrap()).collect();
    assert_eq!(paths, ["a/tuned", "a/tuned/other", "b/tuned/decline", "b/tuned/gfx900.db"]);
    let Some(database) = &found[0].2 else { panic!("{found:?}") };
    assert_eq!(database.architectures(), ["gfx1100", "gfx900"].into());
    assert_eq!(database.artifacts[0].kind, "db");
}

#[test]
fn threads_change_nothing_and_a_visitors_error_ends_the_scan() {
    let tree = scratch();
    for number in 0..1000 {
        put(
            tree.path().join(format!(
                "{}/rocblas/library/TensileLibrary_{number}_gfx900.{}",
                number % 7,
                ["co", "txt"][number % 2]
            )),
            "",
        );
    }
    let sequential = scan(&Scanner::new().threads(1), tree.path());
    assert!(sequential.len() > 500 && sequential.is_sorted_by_key(|it| it.0.clone()));
    assert_eq!(scan(&Scanner::new().threads(5), tree.path()), sequential);

    let mut visits = 0;
    let ended = Scanner::new().scan(tree.path(), |_, _| {
        visits += 1;
        if visits == 200 { Err(Error::new(ErrorKind::Refused, "enough")) } else { Ok(()) }
    });
    assert_eq!((ended.unwrap_err().cause(), visits), ("enough", 200));
}

#[test]
fn scan_tells_kinds_by_content_and_adds_up_each_target() {
    let dir = scratch();
    put(dir.path().join("t/fat.txt"), fs::read(libfat()).unwrap());
    put(dir.path().join("t/lib.so"), "KPAK is text here");
    put(dir.path().join("t/rocblas/library/TensileLibrary_gfx90a-xnack+.dat"), [0; 5000]);
    symlink(".", dir.path().join("t/loop")).unwrap();
    let rows: Vec<Value> =
        serde_json::from_str(&kpack_in(dir.path(), "scan t --json").succeeds()).unwrap();
    let brief: Vec<_> =
        rows.iter().map(|it| json!([it["path"], it["kind"], it["targets"]])).collect();
    let expected = json!([
        ["fat.txt", "bundled", ["gfx1030", "gfx1100", "gfx900", "gfx90a:xnack+", "gfx90a:xnack-"]],
        ["lib.so", "opaque", []],
        ["loop", "symlink", []],
        ["rocblas/library/TensileLibrary_gfx90a-xnack+.dat", "database", ["gfx90a:xnack+"]],
    ]);
    assert_eq!(Value::from(brief), expected);
    let code = units().into_iter().flat_map(|it| it.objects).filter(|it| it.0 == "gfx900");
    assert_eq!(rows[0]["bytes"]["gfx900"], code.map(|it| it.1.len()).sum::<usize>());
    let table = kpack_in(dir.path(), "scan t").succeeds();
    assert_mentions(table.lines().find(|it| it.starts_with("gfx90a:xnack+")).unwrap(), &["5.0 KB"]);
    assert!(!table.contains('█'), "bars are for terminals");
}

#[test]
fn an_unreadable_file_is_an_error() {
    let dir = scratch();
    put(dir.path().join("t/secret"), "x");
    fs::set_permissions(dir.path().join("t/secret"), PermissionsExt::from_mode(0o000)).unwrap();
    fs::set_permissions(dir.path(), PermissionsExt::from_mode(0o777)).unwrap();
    // Root reads anything, so the command runs as another user, from where that one may.
    let program = dir.path().join("kpack");
    std::process::Command::new("cp").arg(build_dir().join("kpack")).arg(&program).succeeds();
    for line in ["scan t", "split t -o out", "prune t --keep gfx900"] {
        let mut kpack = std::process::Command::new(&program);
        if fs::read(dir.path().join("t/secret")).is_ok() {
            kpack.uid(65534);
        }
        let error = kpack.current_dir(dir.path()).args(line.split(' ')).fails_with(1);
        assert_mentions(&error, &["t/secret", "Permission denied"]);
    }
    assert!(!dir.path().join("out").exists());
}
