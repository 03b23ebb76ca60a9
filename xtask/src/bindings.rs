//! `cargo xtask bindings`

use std::fs;

use anyhow::{Context, Result, ensure};
use kpack_tests::catalog::{BINDGEN, HSA_RUNTIME, LLVM};
use kpack_tests::product::root;
use kpack_tests::tools::tool;

use crate::{install, python, shell};

const COMMITTED: &str = "host/hsa/src/bindings.rs";

/// Each is looked up when the library is opened, after `hsa_`.
const FUNCTIONS: &[&str] = &[
    "agent_get_info",
    "agent_iterate_isas",
    "agent_iterate_regions",
    "code_object_reader_create_from_memory",
    "code_object_reader_destroy",
    "executable_agent_global_variable_define",
    "executable_create_alt",
    "executable_destroy",
    "executable_freeze",
    "executable_get_symbol_by_name",
    "executable_load_agent_code_object",
    "executable_symbol_get_info",
    "init",
    "isa_get_info_alt",
    "iterate_agents",
    "memory_allocate",
    "memory_free",
    "queue_add_write_index_relaxed",
    "queue_create",
    "queue_destroy",
    "region_get_info",
    "shut_down",
    "signal_create",
    "signal_destroy",
    "signal_store_screlease",
    "signal_wait_scacquire",
    "status_string",
    "system_get_info",
];

/// What the functions pass as a plain integer or through `void *`.
const TYPES: &str =
    "hsa_(amd_agent_info|device_type|queue_type|region_global_flag|region_segment|symbol_kind)_t";

const PREAMBLE: &str = "\
//! Written by `cargo xtask bindings` from the HSA runtime's headers. Do not edit.

#![allow(non_camel_case_types, unsafe_op_in_unsafe_fn, unused_imports)]

";

#[derive(clap::Args)]
pub struct Options {
    /// Write nothing, and fail if the committed bindings are out of date
    #[arg(long)]
    check: bool,
    /// Only Python's files, which need no tool
    #[arg(long)]
    python: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let mut files = vec![
        ("host/python/kpack/_keywords.py", python::keywords::generate()),
        ("host/python/kpack/reports.py", python::reports::generate()?),
    ];
    if !options.python {
        install::ensure_present(&[LLVM, HSA_RUNTIME, BINDGEN])?;
        files.push((COMMITTED, generate()?));
    }
    for (name, fresh) in files {
        let committed = root().join(name);
        if options.check {
            let is_current = fs::read_to_string(committed)? == fresh;
            ensure!(is_current, "{name} is out of date; run `cargo xtask bindings`");
        } else {
            fs::write(committed, fresh)?;
        }
    }
    Ok(())
}

/// Runs bindgen as a program, so that building xtask needs neither its crate nor libclang.
fn generate() -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let output = scratch.path().join("bindings.rs");
    let mut bindgen = tool("bindgen");
    bindgen.env("LIBCLANG_PATH", "/usr/lib/llvm-19/lib");
    bindgen.arg(HSA_RUNTIME.path().with_file_name("hsa_ext_amd.h")).arg("-o").arg(&output);
    bindgen.args(["--dynamic-loading", "Api", "--dynamic-link-require-all", "--size_t-is-usize"]);
    bindgen.args(["--no-doc-comments", "--disable-header-comment", "--no-layout-tests"]);
    bindgen.args(["--no-prepend-enum-name", "--no-rustfmt-bindings"]);
    bindgen.args(["--allowlist-function", &format!("hsa_({})", FUNCTIONS.join("|"))]);
    shell::run(bindgen.args(["--allowlist-type", TYPES]))?;
    let rustfmt = || {
        shell::run(
            tool("rustfmt").args(["--edition=2024", "--config-path"]).arg(root()).arg(&output),
        )
    };
    rustfmt()?;
    let text = fs::read_to_string(&output)?.replace("extern crate libloading;\n", "");
    let text = without_wrappers(&text).context("bindgen's `Api` has another form than expected")?;
    fs::write(&output, format!("{PREAMBLE}{}", without_unused(&text, &callers()?)))?;
    rustfmt()?;
    Ok(fs::read_to_string(output)?)
}

/// The source of the files beside the bindings.
fn callers() -> Result<String> {
    let committed = root().join(COMMITTED);
    let mut source = String::new();
    for file in shell::files_in(&committed.with_file_name(""))? {
        if file != committed && file.is_file() {
            source += &fs::read_to_string(file)?;
        }
    }
    Ok(source)
}

/// Keeps only `from_library` of the methods of `Api`, which end the file. We open the library
/// ourselves, and each other method only calls the field of its name.
fn without_wrappers(bindings: &str) -> Option<String> {
    let new = bindings.find("    pub unsafe fn new<")?;
    let from_library = bindings.find("    pub unsafe fn from_library<")?;
    let wrappers = bindings.find("    pub unsafe fn hsa_")?;
    Some([&bindings[..new], bindings.get(from_library..wrappers)?, "}\n"].concat())
}

/// Drops the constants and type aliases that nothing names. bindgen writes all of an enum's values.
fn without_unused(bindings: &str, callers: &str) -> String {
    let mut text = bindings.to_owned();
    for keyword in ["\npub const ", "\npub type "] {
        let mut position = 0;
        while let Some(found) = text[position..].find(keyword) {
            let start = position + found;
            let end = text[start..].find(';').map_or(text.len(), |at| start + at + 1);
            let name = words(&text[start + keyword.len()..]).next().unwrap_or_default();
            let elsewhere = [&text[..start], &text[end..], callers];
            if elsewhere.into_iter().flat_map(words).any(|word| word == name) {
                position = end;
            } else {
                text.replace_range(start..end, "");
                position = start;
            }
        }
    }
    text
}

fn words(source: &str) -> impl Iterator<Item = &str> {
    source.split(|c: char| !c.is_alphanumeric() && c != '_')
}
