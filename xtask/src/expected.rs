//! `cargo xtask expected`

use anyhow::Result;
use kpack_tests::product::{WRITE_EXPECTED, cargo};

use crate::{shell, test};

pub fn run() -> Result<()> {
    test::build(&[])?;
    let mut test = cargo();
    test.args(["test", "--workspace", "--test", "compatibility", "expected_output::"]);
    shell::run(test.env(WRITE_EXPECTED, "1"))
}
