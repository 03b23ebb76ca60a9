//! `kpack_host::roctx`

use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

use kpack_host::roctx::{Entry, Level, Options, Roctx, Scope, Stats, Tier, Trail};

use crate::AutoTraits;

implements!(Entry: AutoTraits, Clone, Debug, Display, Eq);

pub fn entry_fields(entry: Entry) {
    let Entry { level, message, hint, .. } = entry;
    let _: Level = level;
    let _: String = message;
    let _: Option<String> = hint;
}

implements!(Level: AutoTraits, Copy, Debug, Display, Eq);

pub fn level_variants(level: Level) {
    match level {
        Level::Log => {}
        Level::Warning => {}
        _ => {}
    }
}

implements!(Options: AutoTraits, Clone, Debug);

pub fn options_fields(options: Options) {
    let Options {
        library_folders,
        ask_linker,
        shim_prefixes,
        cache_folder,
        cmake,
        cmake_arguments,
        sources,
        rebuild,
        ..
    } = options;
    let _: Vec<PathBuf> = library_folders;
    let _: bool = ask_linker;
    let _: Vec<PathBuf> = shim_prefixes;
    let _: Option<PathBuf> = cache_folder;
    let _: PathBuf = cmake;
    let _: Vec<OsString> = cmake_arguments;
    let _: Option<PathBuf> = sources;
    let _: bool = rebuild;
}

pub fn options_from_env() -> Options {
    Options::from_env()
}

pub fn options_tag(options: &Options) -> String {
    Options::tag(options)
}

implements!(Roctx: AutoTraits, Clone, Debug);

pub fn roctx_find(options: &Options) -> Roctx {
    Roctx::find(options)
}

pub fn roctx_find_or_build(options: &Options) -> Roctx {
    Roctx::find_or_build(options)
}

pub fn roctx_fallback() -> Roctx {
    Roctx::fallback()
}

pub fn roctx_tier(roctx: &Roctx) -> Tier {
    Roctx::tier(roctx)
}

pub fn roctx_trail(roctx: &Roctx) -> &Trail {
    Roctx::trail(roctx)
}

pub fn roctx_library(roctx: &Roctx) -> Option<&Path> {
    Roctx::library(roctx)
}

pub fn roctx_scope(roctx: &Roctx, marker: &str) -> Scope {
    Roctx::scope(roctx, marker)
}

pub fn roctx_scope_with_backend(roctx: &Roctx, marker: &str, backend: &str) -> Scope {
    Roctx::scope_with_backend(roctx, marker, backend)
}

pub fn roctx_install(roctx: &Roctx) {
    Roctx::install(roctx)
}

pub fn roctx_uninstall(roctx: &Roctx) {
    Roctx::uninstall(roctx)
}

pub fn roctx_is_installed(roctx: &Roctx) -> bool {
    Roctx::is_installed(roctx)
}

pub fn roctx_stats(roctx: &Roctx) -> Option<Stats> {
    Roctx::stats(roctx)
}

pub fn roctx_set_callbacks(
    roctx: &Roctx,
    push: impl Fn(&str) + Send + Sync + 'static,
    pop: impl Fn() + Send + Sync + 'static,
) {
    Roctx::set_callbacks(roctx, push, pop)
}

pub fn roctx_take_recorded(roctx: &Roctx) -> Vec<String> {
    Roctx::take_recorded(roctx)
}

implements!(Scope: Unpin, UnwindSafe, RefUnwindSafe, Debug);

implements!(Stats: AutoTraits, Copy, Debug, Default, Eq);

pub fn stats_fields(stats: Stats) {
    let Stats { pushes, pops, user_scope_pushes, user_scope_pops, callback_errors, .. } = stats;
    let _: u64 = pushes;
    let _: u64 = pops;
    let _: u64 = user_scope_pushes;
    let _: u64 = user_scope_pops;
    let _: u64 = callback_errors;
}

implements!(Tier: AutoTraits, Copy, Debug, Display, Eq);

pub fn tier_variants(tier: Tier) {
    match tier {
        Tier::Prebuilt => {}
        Tier::Jit => {}
        Tier::Fallback => {}
        _ => {}
    }
}

pub fn tier_is_native(tier: Tier) -> bool {
    Tier::is_native(tier)
}

implements!(Trail: AutoTraits, Clone, Debug, Default, Display);

pub fn trail_entries(trail: &Trail) -> &[Entry] {
    Trail::entries(trail)
}

pub fn trail_render(trail: &Trail, limit: usize) -> String {
    Trail::render(trail, limit)
}
