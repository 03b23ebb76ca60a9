//! What to do about a failure: which variable to set, or which package to install again.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use kpack_install::Install;
use kpack_install::machine::{Machine, OVERRIDE_VARIABLE, Override};
use kpack_install::note::comma_separated;
use kpack_install::records::Record;
use kpack_install::targets::TargetId;

/// Quotes a word, if a shell would not take it as it is.
pub(super) fn shell_word(word: String) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-+:@=".contains(c));
    if is_plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Tells which package owns a file.
pub(super) struct Packages<'a> {
    install: &'a Install,
    /// By the path of each file that a record of pip or conda lists.
    owners: OnceCell<HashMap<PathBuf, Record>>,
}

impl<'a> Packages<'a> {
    pub fn of(install: &'a Install) -> Self {
        Self { install, owners: OnceCell::new() }
    }

    /// The command that installs the packages of these files again, if a record names any.
    pub fn command(&self, files: &[PathBuf]) -> Option<String> {
        let owners = self.owners.get_or_init(|| self.install.owners());
        let installed = files.iter().filter(|_| !self.install.is_wheel());
        let commands = installed.filter_map(|file| owners.get(file)).map(|record| {
            Vec::from_iter(record.reinstall_command().into_iter().map(shell_word)).join(" ")
        });
        let mut commands = Vec::from_iter(BTreeSet::from_iter(commands));
        let debian = self.install.debian_packages(&HashSet::from_iter(files.iter().cloned()));
        if commands.is_empty() && !debian.is_empty() {
            let names = Vec::from_iter(debian.into_iter().map(shell_word)).join(" ");
            commands.push(format!("apt-get install --reinstall {names}"));
        }
        (!commands.is_empty()).then(|| commands.join(" && "))
    }

    /// The advice to install them again.
    pub fn reinstall(&self, files: &[PathBuf]) -> String {
        let command = self.command(files).map(|command| format!(" with `{command}`"));
        format!("install its package again{}", command.unwrap_or_default())
    }
}

/// How to have a GPU pass for another. `stopped` is a component that then does not run, if any.
pub(super) fn set_override(gpu: &TargetId, setting: Override, stopped: Option<&PathBuf>) -> String {
    let but = stopped.map(|other| format!(", and {} does not run that way", other.display()));
    format!(
        "there is code for {}, and HIP takes a {gpu} for one if you set {OVERRIDE_VARIABLE}={}; AMD does not support this{}",
        TargetId::of_label(setting.loads).with_cards(),
        setting.version,
        but.unwrap_or_default()
    )
}

/// How to leave HIP only those GPUs of the machine that `work`. `None` if that is all, or none.
pub(super) fn hide_gpus(machine: &Machine, works: impl Fn(&str) -> bool) -> Option<String> {
    let (shown, hidden): (Vec<_>, Vec<_>) =
        machine.gpus.iter().partition(|gpu| works(&gpu.seen_as));
    if shown.is_empty() || hidden.is_empty() {
        return None;
    }
    let hidden = comma_separated(BTreeSet::from_iter(hidden.iter().map(|gpu| &gpu.own)));
    let positions = Vec::from_iter(shown.iter().map(|gpu| gpu.position.to_string())).join(",");
    let others = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter();
    let unset = String::from_iter(
        others
            .filter(|name| std::env::var_os(name).is_some())
            .map(|name| format!(", and unset {name}")),
    );
    Some(format!(
        "everything runs on the other GPUs, so hide the {hidden}: set ROCR_VISIBLE_DEVICES={positions}{unset}"
    ))
}
