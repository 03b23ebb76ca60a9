//! The README's example, and the guide's Debian and RPM recipes, built around the real rocBLAS.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use kpack_tests::catalog::{HIP_7_2, PACKAGERS, STACK_6_4};
use kpack_tests::debian_root::DebianRoot;
use kpack_tests::files::{chmod, names, put};
use kpack_tests::pages::{assert_prints_what_it_shows, blocks};
use kpack_tests::product::{build_dir, scratch};
use kpack_tests::run::Run;
use kpack_tests::stack::{Client, Desk, library, linked_copy};
use kpack_tests::tools::tool;

fn shell(dir: &Path, script: &str) -> String {
    let path = format!("{}:{}", build_dir().display(), std::env::var("PATH").unwrap());
    let mut bash = tool("bash");
    bash.current_dir(dir).env("PATH", path).env_remove("LD_LIBRARY_PATH");
    bash.env("ORIGINAL", DebianRoot(HIP_7_2.dir()).libraries())
        .args(["-eo", "pipefail", "-c", script])
        .succeeds()
}

/// Stands for rocBLAS's own build, which installs into the folder `to`.
fn install_script(to: &str) -> String {
    format!("mkdir -p {to} && cp -a $ORIGINAL/librocblas.so.* $ORIGINAL/rocblas {to}")
}

/// Has rocBLAS run from what the packages have put in `installed`, in a root that lacks its own.
fn assert_runs_as_before(installed: &Path) {
    let (_folder, root) = linked_copy(&HIP_7_2.dir());
    shell(
        &root.libraries(),
        &format!("rm -r librocblas.so.* rocblas; cp -a {}/. .", installed.display()),
    );
    assert!(library(&root, "librocblas.so.").metadata().unwrap().len() < 30_000_000);
    let (desk, original) = (Desk::gfx1100(), DebianRoot(HIP_7_2.dir()));
    assert_eq!(
        desk.run(&root, Client::Rocblas).unwrap(),
        desk.run(&original, Client::Rocblas).unwrap()
    );
}

#[test]
fn the_debian_recipe() {
    require_larger!(HIP_7_2, PACKAGERS);
    let dir = scratch();
    let source = dir.path().join("source");
    let install = install_script("debian/tmp/usr/lib/x86_64-linux-gnu").replace('$', "$$");
    let recipe = &blocks("docs/guide.md", "make")[0];
    put(
        source.join("debian/rules"),
        format!("#!/usr/bin/make -f\n{recipe}\noverride_dh_auto_install:\n\t{install}\n"),
    );
    chmod(&source.join("debian/rules"), 0o755);
    let maker = "A Test <test@example.org>";
    let control = format!(
        "Source: rocblas\nSection: libs\nPriority: optional\nMaintainer: {maker}\nBuild-Depends: debhelper-compat (= 13)\nRules-Requires-Root: no\n\n"
    );
    put(source.join("debian/control"), control + &blocks("docs/guide.md", "control")[0]);
    put(
        source.join("debian/changelog"),
        format!(
            "rocblas (1) unstable; urgency=low\n\n  * A test.\n\n -- {maker}  Mon, 01 Jan 2024 00:00:00 +0000\n"
        ),
    );
    put(source.join("debian/copyright"), "Copyright 2024 A Test\n");
    // What HIP's own packages would provide.
    put(
        source.join("debian/shlibs.local"),
        "libamdhip64 7 libamdhip64-7\nlibroctx64 4 libroctx64-4\n",
    );
    fs::create_dir(dir.path().join("hip")).unwrap();
    for name in ["libamdhip64.so.7", "libroctx64.so.4"] {
        symlink(
            DebianRoot(HIP_7_2.dir()).libraries().join(name),
            dir.path().join("hip").join(name),
        )
        .unwrap();
    }
    shell(
        &source,
        "LD_LIBRARY_PATH=$PWD/../hip DPKG_DEB_COMPRESSOR_LEVEL=0 dpkg-buildpackage -b -d --no-sign",
    );
    let packages = Vec::from_iter(
        names(dir.path())
            .into_iter()
            .filter(|name| name.ends_with(".deb") && !name.contains("dbgsym")),
    );
    assert_eq!(packages.len(), 3, "{packages:?}");
    let mut lintian = tool("lintian");
    lintian
        .current_dir(dir.path())
        .args(["--allow-root", "--fail-on", "error", "--suppress-tags", "bogus-mail-host"])
        .args(packages)
        .succeeds();
    shell(
        dir.path(),
        "for package in librocblas5_* librocblas5-gfx1100_*; do dpkg-deb -x $package installed; done",
    );
    assert_runs_as_before(&dir.path().join("installed/usr/lib/x86_64-linux-gnu"));
}

#[test]
fn the_rpm_recipe() {
    require_larger!(HIP_7_2, PACKAGERS);
    let dir = scratch();
    let preamble = "Name: rocblas\nVersion: 1\nRelease: 1\nSummary: A test\nLicense: MIT\n%description\nA test.\n\n";
    let recipe = blocks("docs/guide.md", "spec")[0]
        .replace("%cmake_install", &install_script("%{buildroot}%{_libdir}"));
    put(dir.path().join("rocblas.spec"), preamble.to_owned() + &recipe);
    shell(
        dir.path(),
        "rpmbuild -bb --define \"_topdir $PWD\" --define '_libdir /usr/lib/x86_64-linux-gnu' rocblas.spec",
    );
    let requires = shell(dir.path(), "rpm -qp --requires RPMS/*/rocblas-1-*");
    assert!(requires.contains("libamdhip64") && !requires.contains("kpack"), "{requires}");
    shell(
        dir.path(),
        "for package in RPMS/*/rocblas-{1,gfx1100}-*; do rpm2cpio $package | cpio -id; done",
    );
    assert_runs_as_before(&dir.path().join("usr/lib/x86_64-linux-gnu"));
}

#[test]
fn the_readmes_example() {
    require_larger!(STACK_6_4);
    let (folder, _stack) = linked_copy(&STACK_6_4.dir());
    assert_eq!(assert_prints_what_it_shows("README.md", folder.path()), 2);
}
