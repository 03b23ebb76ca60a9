//! Installing the tools of the catalog on Debian.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use kpack_tests::product::cargo;
use kpack_tests::tools::{Origin, Tool, tool, tools_dir};

use crate::shell::{files_in, run, works};

/// Installs those of `tools` that are missing.
pub fn ensure_present(tools: &[Tool]) -> Result<()> {
    for tool in tools.iter().filter(|tool| !tool.is_present()) {
        // Two tasks may run at once, and neither apt nor pip can.
        fs::create_dir_all(tools_dir())?;
        let lock = fs::File::create(tools_dir().join("lock"))?;
        lock.lock()?;
        if tool.is_present() {
            continue;
        }
        install(tool).with_context(|| format!("cannot install {}", tool.name))?;
        ensure!(tool.is_present(), "{} was installed, but {:?} fails", tool.name, tool.probe);
    }
    Ok(())
}

fn install(wanted: &Tool) -> Result<()> {
    match wanted.origin {
        Origin::Apt(packages) => apt_install(packages),
        Origin::Pip(requirements) => run(pip("install")?.args(requirements)),
        Origin::UnpackedDeb(package) => fill(&wanted.dir(), |dir| unpack_deb(package, dir)),
        Origin::UnpackedWheel(wheel) => fill(&wanted.dir(), |dir| unpack_wheel(wheel, dir)),
        Origin::RustTarget(target) => run(tool("rustup").args(["target", "add", target])),
        Origin::Conda(requirement) => conda_install(&[requirement], &wanted.dir()),
        Origin::CondaPython(packages, requirements) => {
            conda_install(&[packages, &["pip"]].concat(), &wanted.dir())?;
            let mut python = Command::new(wanted.dir().join("bin/python"));
            run(python.args(["-m", "pip", "install", "--quiet"]).args(requirements))
        }
        Origin::CondaOrCrate(name)
            if conda_install(&[&name.replace('@', "=")], &tools_dir().join("conda")).is_ok() =>
        {
            Ok(())
        }
        Origin::Crate(name) | Origin::CondaOrCrate(name) => {
            run(cargo().args(["install", "--locked", "--debug", name, "--root"]).arg(tools_dir()))
        }
    }
}

fn conda_install(requirements: &[&str], prefix: &Path) -> Result<()> {
    ensure!(
        works(tool("micromamba").arg("--version")),
        "{} comes from conda-forge; put micromamba on PATH to install it",
        requirements[0]
    );
    let mut micromamba = tool("micromamba");
    let verb = if prefix.join("conda-meta").exists() { "install" } else { "create" };
    micromamba.args([verb, "--quiet", "--yes"]);
    micromamba.args(["--override-channels", "--channel", "conda-forge"]).args(requirements);
    run(micromamba.arg("--prefix").arg(prefix))
}

/// Fills a folder under another name first, so that half a download never passes for a tool.
fn fill(dir: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let staged = tempfile::tempdir_in(tools_dir())?;
    write(staged.path())?;
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    Ok(fs::rename(staged.keep(), dir)?)
}

fn unpack_deb(package: &str, dir: &Path) -> Result<()> {
    apt_update()?;
    run(tool("apt-get").args(["download", package]).current_dir(dir))?;
    let deb = files_in(dir)?.pop().context("apt-get downloaded nothing")?;
    run(tool("dpkg-deb").arg("--extract").arg(&deb).arg(dir))?;
    Ok(fs::remove_file(deb)?)
}

fn unpack_wheel(arguments: &[&str], dir: &Path) -> Result<()> {
    let only_the_wheel = ["--no-deps", "--only-binary", ":all:", "--dest"];
    run(pip("download")?.args(only_the_wheel).arg(dir).args(arguments))?;
    let wheel = files_in(dir)?.pop().context("pip downloaded nothing")?;
    run(tool("python3").args(["-m", "zipfile", "--extract"]).arg(wheel).arg(dir.join("tree")))
}

/// A pip command in the tools' virtual environment, which is made on first use.
fn pip(verb: &str) -> Result<Command> {
    let venv = tools_dir().join("venv");
    if !venv.join("bin/pip").exists() {
        if !works(tool("python3").args(["-c", "import ensurepip"])) {
            apt_install(&["python3", "python3-venv"])?;
        }
        run(tool("python3").args(["-m", "venv"]).arg(&venv))?;
    }
    let mut pip = Command::new(venv.join("bin/python3"));
    pip.args(["-m", "pip", verb, "--quiet", "--disable-pip-version-check"]);
    Ok(pip)
}

fn apt_install(packages: &[&str]) -> Result<()> {
    apt_update()?;
    run(apt_get().args(["install", "--yes", "--no-install-recommends"]).args(packages))
}

fn apt_update() -> Result<()> {
    static UPDATED: AtomicBool = AtomicBool::new(false);
    if UPDATED.swap(true, Ordering::Relaxed) { Ok(()) } else { run(apt_get().arg("update")) }
}

fn apt_get() -> Command {
    // SAFETY: `geteuid` has no preconditions.
    let is_root = unsafe { libc::geteuid() } == 0;
    let use_sudo = !is_root && works(Command::new("sudo").arg("--version"));
    let mut command = Command::new(if use_sudo { "sudo" } else { "env" });
    command.args(use_sudo.then_some("env"));
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}
