//! Flags, JSON fields and C symbols that were released must stay. New ones may appear.
//!
//! The lists are in `tests/released`. No task writes them, so that none can drop a name.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use kpack_tests::catalog::HSA_RUNTIME;
use kpack_tests::driver::{Gpu, Machine};
use kpack_tests::product::{asset, build_dir, kpack, root};
use kpack_tests::require;
use kpack_tests::run::Run;
use kpack_tests::tools::tool;
use serde_json::Value;

#[track_caller]
fn assert_still_present(list: &str, present: &BTreeSet<String>) {
    let released = fs::read_to_string(root().join("tests/released").join(list)).unwrap();
    assert!(!released.is_empty());
    let missing: Vec<_> = released.lines().filter(|line| !present.contains(*line)).collect();
    assert!(missing.is_empty(), "gone from {list}: {missing:#?}");
}

/// Every way to write an argument: `--long`, `-s`, their aliases, or its position.
fn spellings(argument: &clap::Arg) -> Vec<String> {
    let mut spellings = Vec::new();
    for long in
        argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default())
    {
        spellings.push(format!("--{long}"));
    }
    for short in
        argument.get_short().into_iter().chain(argument.get_all_short_aliases().unwrap_or_default())
    {
        spellings.push(format!("-{short}"));
    }
    if let Some(position) = argument.get_index() {
        spellings.push(format!("<{position}>"));
    }
    spellings
}

/// What a script may rely on about an argument, each as the end of a line.
fn properties(argument: &clap::Arg) -> Vec<String> {
    let count = argument.get_num_args().expect("the command is built");
    if !count.takes_values() {
        return vec!["takes no value".to_owned()];
    }
    let mut properties = vec![format!("takes {count}")];
    if !argument.is_required_set() {
        properties.push("is optional".to_owned());
    }
    if matches!(argument.get_action(), clap::ArgAction::Append) {
        properties.push("can be repeated".to_owned());
    }
    if let Some(delimiter) = argument.get_value_delimiter() {
        properties.push(format!("splits at '{delimiter}'"));
    }
    for default in argument.get_default_values() {
        properties.push(format!("defaults to {}", default.display()));
    }
    for value in argument.get_possible_values() {
        properties.extend(value.get_name_and_aliases().map(|name| format!("accepts {name}")));
    }
    properties
}

/// Adds a line for each fact about `command`, which is called as `words`, and its subcommands.
fn describe(words: &str, command: &clap::Command, lines: &mut BTreeSet<String>) {
    for argument in command.get_arguments() {
        for spelling in spellings(argument) {
            for property in properties(argument) {
                lines.insert(format!("{words} {spelling} {property}"));
            }
        }
    }
    for subcommand in command.get_subcommands() {
        let name = subcommand.get_name();
        lines.insert(format!("{words} {name}"));
        for alias in subcommand.get_all_aliases() {
            lines.insert(format!("{words} {alias} means {name}"));
        }
        // `help` only repeats the tree of commands.
        if name != "help" {
            describe(&format!("{words} {name}"), subcommand, lines);
        }
    }
}

#[test]
fn subcommands_flags_and_aliases() {
    let mut definition = kpack_host::cli::definition();
    definition.build();
    let mut lines = BTreeSet::new();
    describe("kpack", &definition, &mut lines);
    assert_still_present("flags.txt", &lines);
    // Next to an `id`, a bare `long` copies that ID, underscores and all.
    for flag in lines.iter().flat_map(|line| line.split(' ')) {
        assert!(!(flag.starts_with("--") && flag.contains('_')), "{flag} needs `long = \"...\"`");
    }
}

#[test]
fn symbols_of_the_c_libraries() {
    for (library, table) in [("librocm_kpack.so", "--dyn-syms"), ("librocm_kpack.a", "--syms")] {
        let listing =
            tool("readelf").args([table, "--wide"]).arg(build_dir().join(library)).succeeds();
        let mut functions = BTreeSet::new();
        for line in listing.lines() {
            if let [_, _, _, "FUNC", "GLOBAL", "DEFAULT", section, name] =
                line.split_whitespace().collect::<Vec<_>>()[..]
                && section != "UND"
            {
                functions.insert(name.to_owned());
            }
        }
        assert_still_present("symbols.txt", &functions);
    }
}

/// Adds the path of each field in `value`, such as `.hsa.gpus[].name`.
fn add_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    match value {
        Value::Object(object) => {
            for (name, value) in object {
                let path = format!("{path}.{name}");
                add_fields(&path, value, fields);
                fields.insert(path);
            }
        }
        Value::Array(items) => {
            for item in items {
                add_fields(&format!("{path}[]"), item, fields);
            }
        }
        _ => {}
    }
}

fn json_fields(command: &mut Command) -> BTreeSet<String> {
    let report = serde_json::from_str(&command.arg("--json").succeeds()).unwrap();
    let mut fields = BTreeSet::new();
    add_fields("", &report, &mut fields);
    fields
}

#[test]
fn json_fields_of_doctor_on_any_machine() {
    assert_still_present("doctor.txt", &json_fields(kpack().arg("doctor")));
}

#[test]
fn json_fields_of_doctor_and_load_with_a_gpu() {
    require!(HSA_RUNTIME);
    let machine = Machine::new(&[Gpu::discrete(90010)]);
    let kpack = || machine.command(build_dir().join("kpack"));
    assert_still_present("doctor_with_gpu.txt", &json_fields(kpack().arg("doctor")));
    let library = asset("released/tree/lib/libfat.so");
    assert_still_present("load.txt", &json_fields(kpack().arg("load").arg(library)));
}
