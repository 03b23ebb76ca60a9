//! What goes or stays by who uses it: `slim --for`, equal files, and a tree for each GPU.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;

use kpack_tests::catalog::PATCHELF;
use kpack_tests::cli::{causes, checked, extracted, kpack_in, load};
use kpack_tests::files::{assert_same, chmod, files, names, put};
use kpack_tests::libfat::{build_of_libfat, libfat, object_of_build};
use kpack_tests::product::scratch;
use kpack_tests::require;
use kpack_tests::run::{Run, assert_mentions};
use kpack_tests::tensile::put_database;
use kpack_tests::tools::tool;
use serde_json::{Value, json};

fn report(dir: &Path, line: &str) -> Value {
    serde_json::from_str(&kpack_in(dir, &format!("{line} --json")).succeeds()).unwrap()
}

fn add_needed(file: &Path, library: &str) {
    Command::new(PATCHELF.path()).args(["--add-needed", library]).arg(file).succeeds();
}

/// `app` needs libone, `other` needs rocBLAS, and a plugin needs libtwo. Nothing needs libplain.
fn with_two_programs(root: &Path) {
    for library in ["libone.so.1", "libtwo.so.1", "librocblas.so.4", "plugins/libplugin.so"] {
        put(root.join("lib").join(library), build_of_libfat(0));
    }
    put_database(&root.join("lib/rocblas/library"), &["gfx1030", "gfx1100"]);
    symlink("librocblas.so.4", root.join("lib/librocblas.so")).unwrap();
    for library in ["libone.so.1", "librocblas.so.4"] {
        Command::new(PATCHELF.path())
            .args(["--set-soname", library])
            .arg(root.join("lib").join(library))
            .succeeds();
    }
    // libtwo keeps another soname than its name, which the dynamic linker does not mind.
    add_needed(&root.join("lib/plugins/libplugin.so"), "libtwo.so.1");
    put(root.join("bin/main.c"), "int main(void) { return 0; }");
    let cc = |flags: &str| {
        tool("cc").current_dir(root).arg("bin/main.c").args(flags.split(' ')).succeeds()
    };
    cc("-shared -o lib/libplain.so");
    for (program, library) in [("app", "libone.so.1"), ("other", "librocblas.so.4")] {
        cc(&format!("-o bin/{program} -Wl,-rpath,$ORIGIN/../lib"));
        add_needed(&root.join("bin").join(program), library);
    }
}

#[test]
fn what_no_program_reaches_goes_and_nothing_else() {
    require!(PATCHELF);
    let dir = scratch();
    with_two_programs(&dir.path().join("t"));
    let listed =
        files(&dir.path().join("t")).into_keys().map(|file| format!("{},,\n", file.display()));
    put(
        dir.path().join("t/all-1.dist-info/RECORD"),
        String::from_iter(listed) + "lib/librocblas.so,,\n",
    );
    let plan = kpack_in(dir.path(), "slim t --target gfx1100 --for bin/app").exits_with(0);
    assert_mentions(
        &String::from_utf8_lossy(&plan.stdout),
        &["remove", "t/lib/librocblas.so.4", "stop working", "t/bin/other"],
    );
    assert_mentions(&String::from_utf8_lossy(&plan.stderr), &["libplugin.so", "may be a plugin"]);
    for (flags, output) in [("-o copy", "copy"), ("--pack -o packed", "packed"), ("--yes", "t")] {
        kpack_in(dir.path(), &format!("slim t --target gfx1100 --for /bin/app {flags}")).succeeds();
        let root = dir.path().join(output);
        let mut left = names(&root.join("lib"));
        left.retain(|name| name != ".kpack");
        assert_eq!(left, ["libone.so.1", "libplain.so", "libtwo.so.1", "plugins"]);
        assert_eq!(names(&root.join("bin")), ["app", "main.c", "other"]);
        assert!(
            !fs::read_to_string(root.join("all-1.dist-info/RECORD")).unwrap().contains("rocblas")
        );
        assert_eq!(
            checked(dir.path(), &format!("{output} --target gfx1100 --for bin/app"))["ok"],
            true
        );
    }
}

#[test]
fn only_equal_files_that_agree_in_all_else_become_hard_links() {
    let dir = scratch();
    let tree = dir.path().join("t");
    let libraries = ["liba.so", "liba.so.1", "libmode.so", "libowned.so", "libmarked.so"];
    libraries.iter().for_each(|name| put(tree.join(name), build_of_libfat(0)));
    chmod(&tree.join("libmode.so"), 0o600);
    put(tree.join("owner-1.dist-info/RECORD"), "libowned.so,,\n");
    let is_marked = xattr::set(tree.join("libmarked.so"), "user.note", b"mine").is_ok();
    // These have no GPU code, and so are not rewritten.
    for name in ["libhost.so", "libhost.so.1", "program", "program2"] {
        put(tree.join(name), fs::read("/bin/true").unwrap());
    }
    let sizes = report(dir.path(), "size t")["on_disk"].clone();
    let [fat, host] = ["liba.so", "program"].map(|name| tree.join(name).metadata().unwrap().len());
    assert_eq!(sizes["equal_bytes"], 4 * fat + host);
    let left = report(dir.path(), "slim t --target gfx1030")["tree_bytes_after"].as_u64().unwrap();
    assert!(sizes["after_slim"][0]["bytes"].as_u64().unwrap().abs_diff(left) < 5 * 4096);
    let planned = report(dir.path(), "slim t --target gfx1100 --smallest");
    assert_eq!(planned["tree_bytes_before"], sizes["total_bytes"]);
    for (flags, output) in [("-o copy", "copy"), ("--yes", "t")] {
        let done = report(dir.path(), &format!("slim t --target gfx1100 --smallest {flags}"));
        let links = |name: &str| dir.path().join(output).join(name).metadata().unwrap().nlink();
        let expected = if is_marked { [2, 2, 1, 1, 1] } else { [3, 3, 1, 1, 3] };
        assert_eq!(libraries.map(links), expected);
        assert_eq!(["libhost.so.1", "program"].map(links), [2, 1]);
        assert_eq!(
            report(dir.path(), &format!("size {output}"))["on_disk"]["total_bytes"],
            done["tree_bytes_after"]
        );
    }
}

#[test]
fn size_accounts_for_every_byte_and_knows_what_slim_would_leave() {
    let dir = scratch();
    put(dir.path().join("t/lib/librocblas.so.4"), build_of_libfat(0));
    put(dir.path().join("t/share/notes"), [b'x'; 1000]);
    put_database(&dir.path().join("t/lib/rocblas/library"), &["gfx1030", "gfx1100"]);
    let bytes_in =
        |folder: &str| files(&dir.path().join(folder)).values().map(Vec::len).sum::<usize>();
    let sizes = &report(dir.path(), "size t --svg t.svg")["on_disk"];
    let of = |kind: &str| sizes[format!("{kind}_bytes")].as_u64().unwrap() as usize;
    assert_eq!([of("total"), of("other")], [bytes_in("t"), 1000]);
    assert_eq!(of("database") + of("equal"), bytes_in("t/lib/rocblas"));
    assert_eq!(of("gpu_code") + of("host_code"), build_of_libfat(0).len());
    let picture = fs::read_to_string(dir.path().join("t.svg")).unwrap();
    assert_mentions(
        &picture,
        &[&format!("total_samples=\"{}\"", of("total")), "rgb(240,200,90)", "rgb(120,175,230)"],
    );
    kpack_in(dir.path(), "slim t --target gfx1100 -o small").succeeds();
    let left = sizes["after_slim"].as_array().unwrap().iter().find(|gpu| gpu["name"] == "gfx1100");
    // The estimate does not know how objects and sections will be aligned.
    let estimate = left.unwrap()["bytes"].as_u64().unwrap() as usize;
    assert!(estimate.abs_diff(bytes_in("small")) < 4096, "{estimate}");
}

#[test]
fn the_hosts_tree_and_a_gpus_are_enough_for_that_gpu() {
    let dir = scratch();
    put(dir.path().join("t/lib/librocblas.so.4"), build_of_libfat(0));
    put_database(&dir.path().join("t/lib/rocblas/library"), &["gfx900", "gfx1030", "gfx1100"]);
    let line = "split t -o out --per-target --archive-dir lib/kpack --target gfx1030,gfx1100";
    for _ in 0..2 {
        assert_eq!(
            report(dir.path(), line)["trees"],
            json!(["out/gfx1030", "out/gfx1100", "out/host"])
        );
    }
    for gpu in ["gfx1030", "gfx1100"] {
        assert!(
            files(&dir.path().join("out").join(gpu))
                .keys()
                .all(|file| file.to_str().unwrap().contains(gpu))
        );
    }
    assert!(
        files(&dir.path().join("out/host"))
            .keys()
            .all(|file| !file.to_str().unwrap().contains("gfx"))
    );
    fs::create_dir(dir.path().join("installed")).unwrap();
    tool("cp")
        .current_dir(dir.path())
        .args(["-a", "out/host/.", "out/gfx1100/.", "installed"])
        .succeeds();
    assert_eq!(checked(dir.path(), "installed")["runs_on"], json!(["gfx1100"]));
    assert_eq!(
        causes(dir.path(), "installed --target gfx1030"),
        ["device_package_missing", "no_database_for_gpu"]
    );
    assert!(
        load(&dir.path().join("installed/lib/librocblas.so.4"), 2, "gfx1100").unwrap()
            == object_of_build(0, 2, "gfx1100")
    );
}

#[test]
fn all_keeps_every_gpu() {
    let dir = scratch();
    put(dir.path().join("t/libfat.so"), build_of_libfat(0));
    for (flags, output) in [("--compress", "compressed"), ("--pack", "packed")] {
        kpack_in(dir.path(), &format!("slim t --target all {flags} -o {output}")).succeeds();
        let library = dir.path().join(output).join("libfat.so");
        assert!(library.metadata().unwrap().len() < 40_000);
        assert_same(&extracted(&library, &[]), &extracted(&dir.path().join("t/libfat.so"), &[]));
    }
}

#[test]
fn a_pattern_picks_kernels_and_their_objects() {
    let dir = scratch();
    fs::copy(libfat(), dir.path().join("libfat.so")).unwrap();
    let objects = report(dir.path(), "kernels libfat.so --target gfx1100 --name s?xp*");
    assert_eq!(objects.as_array().unwrap().len(), 1, "{objects:#}");
    assert_eq!(objects[0]["name"], "saxpy");
    let written = extracted(&libfat(), &["--kernel", "saxpy", "--target", "gfx1100"]);
    assert_eq!(Vec::from_iter(written.into_values()), [object_of_build(0, 0, "gfx1100")]);
    for line in ["kernels libfat.so --name axp", "extract libfat.so --kernel axp -o out"] {
        assert_mentions(&kpack_in(dir.path(), line).fails_with(1), &["libfat.so", "matches axp"]);
    }
}
