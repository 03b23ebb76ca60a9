//! Flags that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;

use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::Scheme;
use kpack_pack::WriteOptions;
use kpack_pack::ops::{Filter, ManifestOptions, NewObject, Reach, Selection, TargetId};
use serde::Serialize;

use super::terminal;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Codec {
    /// Small, and read by AMD's loader
    Zstd,
    /// The smallest, and slower to write and load; AMD's loader cannot read it
    Dense,
    /// Larger, with the smallest decoder for firmware; AMD's loader cannot read it
    Lz4,
    /// Usable in place
    None,
}

impl Codec {
    pub fn scheme(self) -> Scheme {
        match self {
            Self::Zstd => Scheme::Zstd,
            Self::Dense => Scheme::Dense,
            Self::Lz4 => Scheme::Lz4,
            Self::None => Scheme::None,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Storage {
    /// How to store objects [default: zstd for a new archive]
    #[arg(long, value_enum, ignore_case = true)]
    pub compression: Option<Codec>,
    /// The zstd level, 1 to 22 [default: 3, or 9 for dense]
    #[arg(long, visible_alias = "compression-level", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(i32).range(1..=22))]
    pub level: Option<i32>,
}

impl Storage {
    pub fn options(&self) -> WriteOptions {
        let mut options = WriteOptions::of(self.compression.map(Codec::scheme).unwrap_or_default());
        options.level = self.level.unwrap_or(options.level);
        options
    }
}

#[derive(clap::Args)]
pub(super) struct Compression {
    #[command(flatten)]
    pub storage: Storage,
    /// Write AMD's plain layout, without checksums, stamps, frame offsets, sharing or alignment
    #[arg(long)]
    pub plain: bool,
}

impl Compression {
    pub fn options(&self) -> WriteOptions {
        let mut options = self.storage.options();
        options.plain = self.plain;
        options
    }
}

#[derive(clap::Args)]
pub(super) struct Jobs {
    /// How many threads to use [default: every core]
    #[arg(
        short,
        long,
        visible_alias = "max-workers",
        value_name = "N",
        default_value_t = 0,
        hide_default_value = true
    )]
    pub jobs: usize,
}

#[derive(clap::Args)]
pub(super) struct AnyHip {
    /// Attach the shim, so that the result also runs on a HIP without kpack support
    #[arg(long)]
    pub any_hip: bool,
    /// Attach this libkpack_hip.so, such as one for another architecture; implies --any-hip
    #[arg(long, value_name = "FILE")]
    pub shim: Option<PathBuf>,
}

/// Flags of AMD's tools that change nothing here: kpack runs no bundler and unpacks nothing.
#[derive(clap::Args)]
pub(super) struct Ignored {
    #[arg(long, hide = true)]
    clang_offload_bundler: Option<PathBuf>,
    #[arg(long, hide = true)]
    tmp_dir: Option<PathBuf>,
    #[arg(short, long, hide = true)]
    verbose: bool,
}

/// An error that exits with status 2.
pub(super) fn usage(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, cause)
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Format {
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints a report as JSON, or has `show` print it as text.
    pub fn print<R: Serialize>(
        self,
        report: &R,
        show: impl FnOnce(&R) -> Result<()>,
    ) -> Result<()> {
        if self.json { terminal::print_json(report) } else { show(report) }
    }
}

#[derive(clap::Args)]
pub(super) struct FilterFlags {
    /// Only this key, such as lib/libfoo.so#0
    #[arg(long, value_name = "K")]
    key: Option<String>,
    #[command(flatten)]
    targets: TargetFlag,
}

#[derive(clap::Args)]
pub(super) struct TargetFlag {
    /// Only this target. A bare processor means each of its feature variants
    #[arg(long, visible_alias = "targets", value_name = "T")]
    target: Vec<String>,
}

impl TargetFlag {
    pub fn selection(&self) -> Result<Selection> {
        Selection::parse(&self.target, Reach::WithVariants)
    }
}

#[derive(clap::Args)]
pub(super) struct CompressFlag {
    /// Compress the bundles. Version 2, the default, needs HIP 6.2, and --compress=3 needs HIP 7
    #[arg(long, value_name = "VERSION", num_args = 0..=1, require_equals = true, default_missing_value = "2")]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=3))]
    pub compress: Option<u16>,
}

impl FilterFlags {
    pub fn filter(&self) -> Result<Filter> {
        let mut filter = Filter::default();
        filter.key = self.key.clone();
        filter.targets = self.targets.selection()?;
        Ok(filter)
    }
}

#[derive(clap::Args)]
pub(super) struct ManifestFlags {
    /// Also write a manifest that lists the archive
    #[arg(long, value_name = "FILE.kpm", value_parser = manifest_name)]
    manifest: Option<PathBuf>,
    /// The install prefix that the manifest states
    #[arg(long, default_value = "lib", requires = "manifest")]
    prefix: String,
}

/// The ending is how a loader knows a manifest.
fn manifest_name(typed: &str) -> Result<PathBuf, &'static str> {
    typed.ends_with(".kpm").then(|| typed.into()).ok_or("a manifest's name ends in .kpm")
}

impl ManifestFlags {
    pub fn options(&self) -> Option<ManifestOptions> {
        let mut options = ManifestOptions::new(self.manifest.as_ref()?);
        options.prefix = self.prefix.clone();
        Some(options)
    }
}

/// Parses words that come as KEY TARGET FILE.
pub(super) fn new_objects(words: &[OsString]) -> Result<Vec<NewObject>> {
    let (triples, []) = words.as_chunks() else {
        return Err(usage("each object takes three words: KEY TARGET FILE"));
    };
    let text = |word: &OsString| {
        word.to_str().map(str::to_owned).ok_or_else(|| usage(format!("{word:?} is not UTF-8")))
    };
    let object = |[key, target, file]: &[OsString; 3]| {
        Ok(NewObject::new(text(key)?, TargetId::parse_typed(&text(target)?)?, file))
    };
    triples.iter().map(object).collect()
}
