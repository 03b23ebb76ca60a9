//! Whole installs: a real ROCm stack, and thousands of packed binaries in one folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use kpack_tests::catalog::{IMAGE_TOOLS, STACK_6_4, STACK_7_2, ZSTD};
use kpack_tests::debian_root::DebianRoot;
use kpack_tests::image::Image;
use kpack_tests::libfat::libfat;
use kpack_tests::stack::{for_llama, linked_copy};
use kpack_tests::tools::tool;

use super::context::{Bench, kpack};
use super::harness::{Sample, interleave, measure};
use super::report::{Figure, Goal, Report};
use crate::{install, shell};

pub const TAR_ZSTD: &str = "`tar \\| zstd -3 -T2`";

/// The yardstick for work on a whole tree.
pub fn tar_zstd(bench: &Bench, tree: &Path) -> Result<Sample> {
    let tarball = bench.path("stack.tar.zst");
    let pipeline = r#"tar -C "$1" -c . | zstd -q -3 -T2 -o "$2""#;
    let mut bash = tool("bash");
    bash.args(["-o", "pipefail", "-c", pipeline, "bash"]).args([tree, &tarball]);
    let sample = measure(&mut bash, &tarball)?;
    Ok(fs::remove_file(tarball).map(|()| sample)?)
}

pub fn stack(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[STACK_6_4, STACK_7_2, ZSTD])?;
    for (stack, name, goal) in [(STACK_6_4, "6.4", 0.1), (STACK_7_2, "7.2", 0.35)] {
        if !stack.is_present() {
            eprintln!("Skipped, for want of {}: slimming a whole stack", stack.name);
            continue;
        }
        let original = stack.dir();
        let run = |words: &[&str], tree: &Path| {
            let mut command = kpack();
            command.args(words).args(["-j", "2", "--target", "gfx1100"]).arg(tree);
            measure(command.stderr(Stdio::null()), &bench.path("no output"))
        };
        let slim = || {
            let (_folder, copy) = linked_copy(&original);
            run(&["slim", "--yes"], &copy.0)
        };
        let [slim, check, zstd] = interleave(
            bench.rounds.div_ceil(5),
            [&slim, &|| run(&["check"], &original), &|| tar_zstd(bench, &original)],
        )?;
        let zstd = (TAR_ZSTD, Some(zstd.time()));
        let small = Goal::AtMost(Figure::Bytes(256e6));
        let work = format!("Slim the {name} stack to one GPU, in place");
        report.row(&work, slim.time(), zstd, Goal::AtMostTimes(goal));
        report.row("Its memory", slim.memory(), ("", None), small);
        let goal = if name == "6.4" { Goal::AtMostTimes(0.05) } else { Goal::None };
        report.row(&format!("Check the {name} stack for one GPU"), check.time(), zstd, goal);
        report.row("Its memory", check.memory(), ("", None), small);
    }
    Ok(())
}

pub fn image(bench: &Bench, report: &mut Report) -> Result<()> {
    install::ensure_present(&[STACK_6_4, IMAGE_TOOLS])?;
    let (image, small) =
        (Image::of_root(&STACK_6_4.dir(), bench.path("image")), Image(bench.path("small image")));
    let slim = || {
        let mut command = kpack();
        command.args(["slim", "-j", "2", "--target", "gfx1100", "--smallest"]);
        command.args(for_llama(&DebianRoot(STACK_6_4.dir()))).arg(&image.0).arg("-o").arg(&small.0);
        measure(command.stderr(Stdio::null()), &small.0)
    };
    let gzip = || measure(tool("gzip").arg("-dc").args(image.layers()), &bench.path("no output"));
    let [slim, gzip] = interleave(bench.rounds.div_ceil(5), [&slim, &gzip])?;
    let work = "Slim the 6.4 stack as an image, with `--smallest --for` llama.cpp";
    report.row(work, slim.time(), ("`gzip -dc`", Some(gzip.time())), Goal::AtMostTimes(1.5));
    report.row("Its memory", slim.memory(), ("", None), Goal::AtMost(Figure::Bytes(512e6)));
    let bytes_of = |tree: &Path| -> Result<Figure> {
        let printed = shell::read(tool("du").arg("-sb").arg(tree))?;
        Ok(Figure::Bytes(printed.split_whitespace().next().unwrap_or_default().parse()?))
    };
    let before = ("the original", Some(bytes_of(&STACK_6_4.dir())?));
    let after = bytes_of(&small.unpack(bench.path("unpacked image")))?;
    report.row("Its size, unpacked by umoci", after, before, Goal::AtMost(Figure::Bytes(470e6)));
    Ok(fs::remove_dir_all(image.0)?)
}

fn fat_tree(tree: PathBuf, binaries: usize) -> Result<PathBuf> {
    fs::create_dir(&tree)?;
    for number in 0..binaries {
        fs::copy(libfat(), tree.join(format!("lib{number}.so")))?;
    }
    Ok(tree)
}

/// Many small files are where flushing costs the most.
pub fn packing(bench: &Bench, report: &mut Report) -> Result<()> {
    let Some(earlier) = &bench.earlier else {
        eprintln!("Skipped, for want of --earlier: packing small binaries");
        return Ok(());
    };
    let (tree, out) = (fat_tree(bench.path("small"), 3000)?, bench.path("small, packed"));
    let pack = |mut command: Command| {
        // Otherwise one contender would flush what the other left unwritten.
        shell::read(&mut Command::new("sync"))?;
        command.args(["slim", "-j", "2", "--pack", "--keep", "gfx1100"]);
        measure(command.arg(&tree).arg("-o").arg(&out).stderr(Stdio::null()), &out)
    };
    let [ours, theirs] =
        interleave(bench.rounds.div_ceil(3), [&|| pack(kpack()), &|| pack(Command::new(earlier))])?;
    let earlier = ("the earlier release", Some(theirs.time()));
    report.row("Pack 3,000 small binaries", ours.time(), earlier, Goal::AtMostTimes(2.0));
    Ok(())
}

/// A folder of binaries that are packed for two GPUs, so that `slim` has one to remove.
fn packed_tree(bench: &Bench, binaries: usize) -> Result<PathBuf> {
    let tree = fat_tree(bench.path(&format!("{binaries} packed")), binaries)?;
    let pack = ["slim", "--pack", "--keep", "gfx1030", "--keep", "gfx1100", "--yes"];
    shell::read(kpack().args(pack).arg(&tree))?;
    let files = shell::files_in(&tree.join(".kpack"))?.len();
    ensure!(files >= 2 * binaries, "{binaries} binaries share {files} files in .kpack");
    Ok(tree)
}

pub fn packed(bench: &Bench, report: &mut Report) -> Result<()> {
    const OUT: &str = "from packed";
    let large = packed_tree(bench, 3000)?;
    let small = packed_tree(bench, 300)?;
    let out = bench.path(OUT);
    for (verb, flags) in [
        ("slim", &["-j", "2", "--keep", "gfx1100", "-o", OUT][..]),
        ("check", &[]),
        ("join", &["-o", OUT]),
    ] {
        let run = |tree| {
            let mut command = kpack();
            command.current_dir(&bench.scratch).arg(verb).arg(tree).args(flags);
            // `join` has a note for each binary, which would bury the table.
            measure(command.stderr(Stdio::null()), &out)
        };
        let [ours, tenth] =
            interleave(bench.rounds.div_ceil(3), [&|| run(&large), &|| run(&small)])?;
        report.row(
            &format!("`{verb}` of 3,000 packed binaries in one folder"),
            ours.time(),
            ("300 binaries", Some(tenth.time())),
            Goal::AtMostTimes(12.0),
        );
    }
    Ok(())
}
