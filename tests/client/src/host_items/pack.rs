//! What `pack` adds to the root of `kpack_host`.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use kpack_core::archive::Scheme;
use kpack_host::{
    Archive, ArchiveWriter, Progress, Result, SplitOptions, SplitReport, WriteOptions,
    WrittenArchive,
};

use crate::AutoTraits;

implements!(ArchiveWriter: AutoTraits, Debug);

pub fn archive_writer_create(
    path: &Path,
    group: &str,
    family: &str,
    options: &WriteOptions,
) -> Result<ArchiveWriter> {
    ArchiveWriter::create(path, group, family, options)
}

pub fn archive_writer_declare(writer: &mut ArchiveWriter, target: &str) {
    ArchiveWriter::declare(writer, target)
}

pub fn archive_writer_add(
    writer: &mut ArchiveWriter,
    key: &str,
    target: &str,
    object: &[u8],
) -> Result<()> {
    ArchiveWriter::add(writer, key, target, object)
}

pub fn archive_writer_finish(writer: ArchiveWriter) -> Result<u64> {
    ArchiveWriter::finish(writer)
}

implements!(Progress: Send, Sync, Unpin, Clone, Debug, Default);

pub fn progress_new(listener: impl Fn(u64, u64) + Send + Sync + 'static) -> Progress {
    Progress::new(listener)
}

implements!(SplitOptions: Send, Sync, Unpin, Clone, Debug, Default);

pub fn split_options_fields(options: SplitOptions) {
    let SplitOptions { group, targets, write, threads, drop_signature, progress, .. } = options;
    let _: Option<String> = group;
    let _: Vec<String> = targets;
    let _: WriteOptions = write;
    let _: usize = threads;
    let _: bool = drop_signature;
    let _: Progress = progress;
}

implements!(SplitReport: AutoTraits, Clone, Debug, Default);

pub fn split_report_fields(report: SplitReport) {
    let SplitReport {
        binaries, bytes_before, bytes_after, archives, dropped_targets, notes, ..
    } = report;
    let _: usize = binaries;
    let _: u64 = bytes_before;
    let _: u64 = bytes_after;
    let _: Vec<WrittenArchive> = archives;
    let _: Vec<String> = dropped_targets;
    let _: Vec<String> = notes;
}

implements!(WriteOptions: AutoTraits, Clone, Debug, Default);

pub fn write_options_fields(options: WriteOptions) {
    let WriteOptions { scheme, level, plain, .. } = options;
    let _: Scheme = scheme;
    let _: i32 = level;
    let _: bool = plain;
}

implements!(WrittenArchive: AutoTraits, Clone, Debug, Default);

pub fn written_archive_fields(archive: WrittenArchive) {
    let WrittenArchive { path, targets, objects, code_bytes, bytes, .. } = archive;
    let _: PathBuf = path;
    let _: Vec<String> = targets;
    let _: usize = objects;
    let _: u64 = code_bytes;
    let _: u64 = bytes;
}

pub fn normalize_target(typed: &str) -> Result<String> {
    kpack_host::normalize_target(typed)
}

pub fn split(input: &Path, output: &Path, options: &SplitOptions) -> Result<SplitReport> {
    kpack_host::split(input, output, options)
}

pub fn write_manifest<'a>(
    path: &Path,
    prefix: &str,
    targets: impl IntoIterator<Item = (&'a str, &'a Archive)>,
) -> Result<()> {
    kpack_host::write_manifest(path, prefix, targets)
}
