//! The records of pip and conda stay true.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use kpack_tests::cli::{causes, kpack_in};
use kpack_tests::files::{files, put};
use kpack_tests::libfat::build_of_libfat;
use kpack_tests::product::scratch;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tools::tool;
use serde_json::{Value, json};

const SITE: &str = "lib/python3.12/site-packages";
const PACK: &str = "slim . --keep gfx1100 --pack --yes";

/// A file's digest in hexadecimal, and as pip spells it.
fn digests(file: &Path) -> (String, String) {
    let script = "import base64,hashlib,sys; d = hashlib.sha256(open(sys.argv[1], 'rb').read()); \
                  print(d.hexdigest(), base64.urlsafe_b64encode(d.digest()).decode().rstrip('='))";
    let printed = tool("python3").args(["-Sc", script]).arg(file).succeeds();
    let (hex, base64) = printed.trim().split_once(' ').unwrap();
    (hex.to_owned(), base64.to_owned())
}

fn row(site: &Path, name: &str) -> String {
    let file = site.join(name);
    format!("{name},sha256={},{}", digests(&file).1, file.metadata().unwrap().len())
}

/// Writes the RECORD of a package with these files, which are there.
pub fn put_package(site: &Path, package: &str, names: &[&str]) {
    let own = format!("{package}-1.0.dist-info/RECORD");
    fs::create_dir_all(site).unwrap();
    let rows = String::from_iter(names.iter().map(|name| row(site, name) + "\r\n"));
    put(site.join(&own), format!("{rows}{own},,\r\n"));
}

/// The names in a package's RECORD, but its own. Each row must be true.
#[track_caller]
fn listed(site: &Path, package: &str) -> Vec<String> {
    let text = fs::read_to_string(site.join(format!("{package}-1.0.dist-info/RECORD"))).unwrap();
    let rows = text.trim_start_matches('\u{feff}').lines().filter(|it| !it.ends_with("RECORD,,"));
    let name_of = |line: &str| {
        let name = line.split(',').next().unwrap();
        assert_eq!(line, row(site, name));
        name.to_owned()
    };
    rows.map(name_of).collect()
}

#[test]
fn each_package_owns_its_archives_and_its_shim() {
    for (folder, line) in [("", PACK), ("bin", PACK), ("bin", "slim tool tool_server")] {
        let dir = scratch();
        let (dir, site) = (dir.path(), &dir.path().join(SITE));
        for (build, name) in (0..).zip(["tool", "tool_server"]) {
            put(dir.join("bin").join(name), build_of_libfat(build));
            put_package(site, name, &[&format!("../../../bin/{name}")]);
        }
        let lines = match line.strip_prefix("slim tool ") {
            Some(second) => ["tool", second].map(|it| PACK.replace('.', it)).to_vec(),
            None => vec![line.to_owned()],
        };
        lines.iter().for_each(|line| drop(kpack_in(&dir.join(folder), line).succeeds()));
        let [first, second] = ["tool", "tool_server"].map(|name| listed(site, name));
        assert_eq!((first.len(), second.len()), (3, 3), "{first:?} {second:?}");
        first.iter().for_each(|name| fs::remove_file(site.join(name)).unwrap());
        assert_eq!(causes(dir, "bin --target gfx1100"), [""; 0]);
        second.iter().for_each(|name| fs::remove_file(site.join(name)).unwrap());
        assert!(files(&dir.join("bin")).is_empty());
    }
}

#[test]
fn the_next_run_mends_what_a_killed_or_older_one_left_false() {
    let dir = scratch();
    let dir = dir.path();
    for (build, name) in (0..).zip(["tool", "tool_server"]) {
        put(dir.join(name), build_of_libfat(build));
        put_package(dir, name, &[name]);
    }
    kpack_in(dir, PACK).succeeds();
    let finished = files(dir);
    // The digest is another file's, at the same size, and an archive is the other package's.
    let record = dir.join("tool-1.0.dist-info/RECORD");
    let text = fs::read_to_string(&record).unwrap();
    let text = text.replace(&digests(&dir.join("tool")).1, &digests(&dir.join("tool_server")).1);
    put(record, text + &row(dir, ".kpack/tool_server_gfx1100.kpack") + "\r\n");
    kpack_in(dir, PACK).succeeds();
    assert!(files(dir) == finished);
}

#[test]
fn a_record_is_read_as_it_was_saved() {
    let dir = scratch();
    let (dir, site) = (dir.path(), &dir.path().join(SITE));
    put(dir.join("lib/libk.so"), build_of_libfat(0));
    symlink("lib", dir.join("lib64")).unwrap();
    put_package(site, "k", &["../../../lib64/libk.so"]);
    let record = site.join("k-1.0.dist-info/RECORD");
    put(&record, ["\u{feff}".into(), fs::read(&record).unwrap()].concat());
    let latin = site.join("other-1.0.dist-info/RECORD");
    put(&latin, b"caf\xe9.py,,\n");
    kpack_in(dir, PACK).succeeds();
    assert_eq!(listed(site, "k").len(), 3);
    assert_eq!(fs::read(latin).unwrap(), b"caf\xe9.py,,\n");
}

#[test]
fn every_command_that_changes_a_package_updates_its_record() {
    let dir = scratch();
    let dir = dir.path();
    put(dir.join("t/k/libk.so"), build_of_libfat(0));
    put_package(&dir.join("t"), "k", &["k/libk.so"]);
    for (line, tree, count) in [
        ("split t -o s --name k", "s", 6),
        ("update s/.kpack/k_gfx900.kpack --compression lz4", "s", 6),
        ("relink s --any-hip", "s", 7),
        ("prune s --keep gfx900 --yes", "s", 3),
        ("join s -o j", "j", 1),
        ("join s -o j", "j", 1),
        ("slim t --keep gfx900 -o c", "c", 1),
        ("slim t --keep gfx900 -o c", "c", 1),
    ] {
        kpack_in(dir, line).succeeds();
        assert_eq!(listed(&dir.join(tree), "k").len(), count, "{line}");
    }
}

#[test]
fn conda_meta_lists_what_is_there() {
    for folder in ["", "lib"] {
        let dir = scratch();
        let dir = dir.path();
        let library = format!("{SITE}/libk.so");
        let table = "lib/rocblas/library/TensileLibrary_gfx900.dat";
        put(dir.join(&library), build_of_libfat(0));
        put(dir.join(table), "kernels");
        put_package(&dir.join(SITE), "k", &["libk.so"]);
        let entry = |name: &str| {
            let (hex, size) =
                (digests(&dir.join(name)).0, dir.join(name).metadata().unwrap().len());
            json!({"_path": name, "path_type": "hardlink", "sha256": hex, "sha256_in_prefix": hex, "size_in_bytes": size})
        };
        let names = [&library, table, &format!("{SITE}/k-1.0.dist-info/RECORD")];
        let meta = dir.join("conda-meta/py-k-1.0-h0_0.json");
        let paths = json!({"paths": names.map(entry), "paths_version": 1});
        put(&meta, json!({"name": "py-k", "files": names, "paths_data": paths}).to_string());

        kpack_in(&dir.join(folder), PACK).succeeds();
        let package: Value = serde_json::from_slice(&fs::read(meta).unwrap()).unwrap();
        let names = Vec::from_iter(
            package["files"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()),
        );
        let present = files(&dir.join("lib")).into_keys().map(|it| format!("lib/{}", it.display()));
        assert_eq!(BTreeSet::from_iter(names.iter().map(|it| it.to_string())), present.collect());
        assert_eq!(
            package["paths_data"]["paths"],
            json!(Vec::from_iter(names.into_iter().map(entry)))
        );
        assert_eq!(package["name"], "py-k");
    }
}

#[test]
fn dpkgs_records_stay_and_its_packages_are_named() {
    let dir = scratch();
    let dir = dir.path();
    put(dir.join("usr/lib/libk.so"), build_of_libfat(0));
    symlink("usr/lib", dir.join("lib")).unwrap();
    put(dir.join("var/lib/dpkg/info/libk1:amd64.list"), "/lib\n/lib/libk.so\n");
    put(dir.join("var/lib/dpkg/info/other.list"), "/opt/libk.so\n");
    let before = files(&dir.join("var"));
    let notes = kpack_in(&dir.join("usr"), "slim . --keep gfx1100 --yes").notes();
    assert_mentions(&notes, &["changed files in libk1:amd64;"]);
    assert_eq!(files(&dir.join("var")), before);
}
