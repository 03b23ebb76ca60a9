//! Installing the tools of the catalog on Debian.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use kpack_tests::product::cargo;
use kpack_tests::tools::{Origin, Tool, tool, tools_dir};

use crate::shell::{files_in, read, run, works};

/// Debian's suites no longer offer a tool's packages, or something that those need.
#[derive(Debug)]
struct Withdrawn {
    /// What apt said.
    reason: String,
}

impl fmt::Display for Withdrawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Debian no longer offers it:\n{}", self.reason.trim())
    }
}

/// Installs those of `tools` that are missing. One that Debian has withdrawn stays missing, with a
/// warning, so that only its own tests are skipped.
pub fn ensure_present(tools: &[Tool]) -> Result<()> {
    for tool in tools.iter().filter(|tool| !tool.is_present()) {
        // Two tasks may run at once, and neither apt nor pip can.
        fs::create_dir_all(tools_dir())?;
        let lock = fs::File::create(tools_dir().join("lock"))?;
        lock.lock()?;
        if tool.is_present() {
            continue;
        }
        match install(tool).with_context(|| format!("cannot install {}", tool.name)) {
            Err(error) if error.is::<Withdrawn>() => {
                eprintln!("warning: {error:#}");
                continue;
            }
            outcome => outcome?,
        }
        ensure!(tool.is_present(), "{} was installed, but {:?} fails", tool.name, tool.probe);
    }
    Ok(())
}

fn install(wanted: &Tool) -> Result<()> {
    match wanted.origin {
        Origin::Apt(packages) => apt_install(packages),
        Origin::Pip(requirements) => run(pip("install")?.args(requirements)),
        Origin::UnpackedDeb(package) => fill(&wanted.dir(), |dir| unpack_deb(package, dir)),
        Origin::DebianRoot { suites, packages } => {
            fill(&wanted.dir(), |dir| unpack_root(suites, packages, dir))
        }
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

fn unpack_root(suites: &[&str], packages: &[&str], root: &Path) -> Result<()> {
    let state = tempfile::tempdir_in(tools_dir())?;
    let config = configure_private_apt(suites, state.path())?;
    let apt_get = || {
        let mut command = tool("apt-get");
        command.arg("-qq").arg("--config-file").arg(&config);
        command
    };
    // Otherwise a mirror that is down is only a warning, and every package would seem withdrawn.
    run(apt_get().args(["update", "--error-on=any"]))?;

    let download = || {
        let mut command = apt_get();
        command.args(["install", "--download-only", "--yes", "--no-install-recommends"]);
        command.args(["--target-release", suites[0]]).args(packages);
        command
    };
    let plan = download().arg("--simulate").output()?;
    if !plan.status.success() {
        bail!(Withdrawn { reason: String::from_utf8_lossy(&plan.stderr).into_owned() });
    }
    run(&mut download())?;

    let mut debs = files_in(&state.path().join("archives"))?;
    debs.retain(|path| path.extension().is_some_and(|extension| extension == "deb"));
    debs.iter().try_for_each(|deb| {
        read(tool("dpkg-deb").arg("--extract").arg(deb).arg(root))?;
        Ok(())
    })
}

/// Writes and returns the configuration of an apt that keeps all its files in `state`. It sees only
/// these suites of the system's mirror, and no installed package, so it fetches every dependency.
fn configure_private_apt(suites: &[&str], state: &Path) -> Result<PathBuf> {
    const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
    let mirror = debian_mirror()?;
    let suites = suites.join(" ");
    let sources = format!(
        "Types: deb\nURIs: {mirror}\nSuites: {suites}\nComponents: main\nSigned-By: {KEYRING}\n"
    );
    for folder in ["sources", "preferences", "lists/partial", "archives/partial"] {
        fs::create_dir_all(state.join(folder))?;
    }
    fs::write(state.join("sources/debian.sources"), sources)?;
    fs::write(state.join("empty"), "")?;

    let config = state.join("apt.conf");
    let state = std::path::absolute(state)?;
    let state = state.display();
    // The system's hooks would clean the system's own cache, and apt's sandbox user may not be
    // able to reach `state`.
    let settings = format!(
        r#"Dir::Cache "{state}";
Dir::Cache::Archives "archives";
Dir::State::Lists "{state}/lists";
Dir::State::Status "{state}/empty";
Dir::State::Extended_States "{state}/extended_states";
Dir::Etc::SourceList "{state}/empty";
Dir::Etc::SourceParts "{state}/sources";
Dir::Etc::Preferences "{state}/empty";
Dir::Etc::PreferencesParts "{state}/preferences";
APT::Sandbox::User "root";
#clear APT::Update;
"#
    );
    fs::write(&config, settings)?;
    Ok(config)
}

/// The mirror from which the system takes Debian's main archive.
fn debian_mirror() -> Result<String> {
    let ask = || {
        let query = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"];
        anyhow::Ok(read(tool("apt-get").args(query))?.lines().next().map(str::to_owned))
    };
    if let Some(mirror) = ask()? {
        return Ok(mirror);
    }
    // apt learns a source's label from its lists, which a fresh container lacks.
    apt_update()?;
    ask()?.context("none of apt's sources is a mirror of Debian")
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
