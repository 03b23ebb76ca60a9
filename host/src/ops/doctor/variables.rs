//! The environment variables that change what kpack does.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use kpack_base::env::flag;
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_load::LoaderOptions;
use serde_json::json;

use super::section::Section;

const PREFIX: &str = "ROCM_KPACK_";

/// Each flag after [`PREFIX`], and what it does when it is on.
const FLAGS: [(&str, &str); 4] = [
    ("HIP_EAGER", "the shim loads every module as it is registered"),
    ("DEBUG", "each load is logged to standard error"),
    ("ROCTX", "loads emit roctx ranges"),
    ("REBUILD_ROCTX", "where a build is allowed, the roctx shim is built again"),
];

/// ROCm's own variables, and how they bear on a load.
const OTHERS: [(&str, &str); 4] = [
    ("ROCM_PATH", "HSA and roctx are looked for there first"),
    ("ROCR_VISIBLE_DEVICES", "HSA lists only these GPUs"),
    ("HSA_OVERRIDE_GFX_VERSION", "HSA reports this target, so its archives are the ones needed"),
    ("HSA_XNACK", "it chooses between xnack+ and xnack- code"),
];

fn meaning<'a>(table: &[(&str, &'a str)], name: &str) -> Option<&'a str> {
    table.iter().find(|(known, _)| *known == name).map(|&(_, meaning)| meaning)
}

pub(super) fn examine() -> Section {
    let set: BTreeMap<_, _> = env::vars_os()
        .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
        .filter(|(name, _)| name.starts_with(PREFIX) || meaning(&OTHERS, name).is_some())
        .collect();
    let mut section = Section::default();
    if !set.keys().any(|name| name.starts_with(PREFIX)) {
        section.ok(format_args!("no {PREFIX}* variable is set"));
    }
    set.iter().for_each(|(name, value)| judge(name, value, &mut section));
    section.fact("set", json!(set));
    section
}

fn judge(name: &str, value: &str, section: &mut Section) {
    let setting = format!("{name}={value}");
    let options = LoaderOptions::from_env();
    let says = |effect: &str| format!("{setting}: {effect}");
    let own = name.strip_prefix(PREFIX).unwrap_or_default();
    match own {
        "PATH" | "PATH_PREFIX" | "TRACE_LOG" if value.is_empty() => section.ok(says("no effect")),
        "PATH" => {
            section.ok(says("only these places are searched, whatever a marker says"));
            options.path.iter().for_each(|path| check_place(name, path, section));
        }
        "PATH_PREFIX" if !options.path.is_empty() => {
            section.miss(says("ignored, since ROCM_KPACK_PATH is set"), "unset one of the two");
        }
        "PATH_PREFIX" => {
            section.ok(says("these places are searched before a marker's"));
            options.path_prefix.iter().for_each(|path| check_place(name, path, section));
        }
        "DISABLE" if options.disabled => {
            section.miss(says("every load is refused"), "unset it, or split binaries have no code");
        }
        "DISABLE" => section.ok(says("off")),
        "TRACE_LOG" if Path::new(value).is_file() => section.ok(says("loads are recorded there")),
        "TRACE_LOG" => section.miss(says("no such file"), "unset it; `kpack trace run` sets it"),
        _ if name == "ROCM_PATH" && !value.is_empty() && !Path::new(value).is_dir() => {
            section.miss(says("no such folder"), "name the folder that holds ROCm's lib");
        }
        _ => match (meaning(&FLAGS, own), meaning(&OTHERS, name)) {
            (Some(effect), _) => section.ok(says(if flag(name) { effect } else { "off" })),
            (_, Some(effect)) => section.note(says(effect), None),
            _ => section.miss(says("this release has no such variable"), "check its spelling"),
        },
    }
}

/// Of a pattern, only the folders before the first placeholder can be checked.
fn check_place(name: &str, path: &Path, section: &mut Section) {
    let fixed =
        path.ancestors().find(|folder| !folder.to_string_lossy().contains(TARGET_PLACEHOLDER));
    if let Some(missing) = fixed.filter(|folder| !folder.exists()) {
        let hint = "each item is an archive, a .kpm manifest or a folder of archives";
        section.miss(format_args!("{name}: {} does not exist", missing.display()), hint);
    }
}
