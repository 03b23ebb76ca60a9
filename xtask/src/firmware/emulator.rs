//! Running an image in QEMU, and reading what it prints.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kpack_tests::tools::tool;

use crate::shell;

/// QEMU with no screen and no network, and with a time limit.
pub fn emulator(program: &str) -> Command {
    let mut qemu = tool("timeout");
    qemu.args(["120", program, "-display", "none", "-monitor", "none", "-nic", "none"]);
    qemu
}

/// The lines of `name=value` that an image prints.
pub struct Printed(pub BTreeMap<String, String>);

impl Printed {
    /// The image must both say `done` and exit with success.
    pub fn by(qemu: &mut Command) -> Result<Self> {
        eprintln!("$ {}", shell::show(qemu));
        let output = qemu.output()?;
        let [text, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        let is_done = output.status.success() && text.lines().any(|line| line == "done");
        ensure!(is_done, "{}: {text}{errors}", output.status);
        let values = text.lines().filter_map(|line| line.split_once('='));
        Ok(Self(values.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    }

    pub fn number(&self, name: &str) -> Result<u64> {
        let digits = self.0.get(name).and_then(|value| value.strip_prefix("0x"));
        Ok(u64::from_str_radix(digits.with_context(|| format!("no {name} was printed"))?, 16)?)
    }
}
