//! Flags that several commands share.

use std::path::Path;

use kpack_base::output::{named_by_user, write_file};
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::archive::Scheme;
use kpack_pack::WriteOptions;
use kpack_pack::split::overwrite::check_replaceable;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Codec {
    /// Small, and read by AMD's loader
    Zstd,
    /// Decodes with no heap, for firmware; AMD's loader cannot read it
    Lz4,
    /// Usable in place
    None,
}

impl Codec {
    pub fn scheme(self) -> Scheme {
        match self {
            Self::Zstd => Scheme::Zstd,
            Self::Lz4 => Scheme::Lz4,
            Self::None => Scheme::None,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Compression {
    /// How to store objects [default: zstd]
    #[arg(long, value_enum, ignore_case = true)]
    pub compression: Option<Codec>,
    /// The zstd level, 1 to 22 [default: 3]
    #[arg(long, visible_alias = "compression-level", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(i32).range(1..=22))]
    pub level: Option<i32>,
    /// Write AMD's plain layout, without checksums, frame offsets, sharing or alignment
    #[arg(long)]
    pub plain: bool,
}

impl Compression {
    pub fn options(&self) -> WriteOptions {
        let mut options = WriteOptions::default();
        options.scheme = self.compression.map_or(options.scheme, Codec::scheme);
        options.level = self.level.unwrap_or(options.level);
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
    pub shim: Option<std::path::PathBuf>,
}

/// Flags of AMD's tools that change nothing here: kpack runs no bundler and unpacks nothing.
#[derive(clap::Args)]
pub(super) struct Ignored {
    #[arg(long, hide = true)]
    clang_offload_bundler: Option<std::path::PathBuf>,
    #[arg(long, hide = true)]
    tmp_dir: Option<std::path::PathBuf>,
    #[arg(short, long, hide = true)]
    verbose: bool,
}

/// An error that exits with status 2.
pub(super) fn usage(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, cause)
}

/// Writes the file of a `-o` flag, unless that would cost an archive its code.
pub(super) fn write_named(path: &Path, bytes: &[u8]) -> Result<()> {
    check_replaceable(path, [])?;
    write_file(&named_by_user(path)?, bytes)
}
