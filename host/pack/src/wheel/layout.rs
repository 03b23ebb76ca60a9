//! What goes into each of the new wheels.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use kpack_base::{Error, InFile, Result};
use kpack_binary::shim::Shim;

use super::Job;
use super::devices::{Device, Packages};
use super::record::Fingerprint;
use super::sink::{Entry, Format, Sink, Staged};
use super::source::{Member, PLAIN_MODE, Source, copy};
use super::survey::Role;
use crate::any_hip::SHIM_MODE;
use crate::split::binary::PlannedBinary;
use crate::{WrittenArchive, mirror};

/// The files of `.dist-info` that are written anew, or that sign what no longer holds.
const REPLACED: [&str; 4] = ["METADATA", "RECORD", "RECORD.jws", "RECORD.p7s"];
const VARIANTS: &str = "variant.json";

/// What one device wheel holds.
#[derive(Default)]
pub(super) struct Cargo<'a> {
    /// Each with its name in the wheel.
    pub archives: Vec<(String, &'a WrittenArchive)>,
    pub databases: Vec<(&'a Member, &'a Fingerprint)>,
}

pub(super) struct Layout<'a> {
    pub job: &'a Job<'a>,
    pub source: &'a Source,
    pub roles: &'a [Role],
    pub binaries: &'a [PlannedBinary],
    pub packages: Packages<'a>,
    /// Whether archives are stored without compression of their own.
    pub deflate_archives: bool,
    /// The shim, and its name in the host wheel.
    pub shim: Option<(&'a Shim, String)>,
}

impl Layout<'_> {
    /// Writes every wheel, and only then names them: the device wheels first.
    pub fn write(&self, cargo: &BTreeMap<Device, Cargo<'_>>) -> Result<Vec<PathBuf>> {
        let (host, mut staged) = (self.packages.host, Vec::new());
        for (device, cargo) in cargo {
            let release = host.release_of(&self.packages.name_of(device));
            let (stem, info) = (format!("{release}-{}", host.tag), format!("{release}.dist-info"));
            staged.push(self.stage(&stem, &info, |sink| self.fill_device(sink, device, cargo))?);
        }
        let stem = self.host_stem();
        staged.push(self.stage(&stem, &host.dist_info, |sink| self.fill_host(sink, false))?);
        if let Some(label) = self.job.variant_label {
            let stem = format!("{stem}-{label}");
            staged.push(self.stage(&stem, &host.dist_info, |sink| self.fill_host(sink, true))?);
        }
        staged.into_iter().map(Staged::commit).collect()
    }

    /// The input's own name if it is a wheel's, since that may have more tags than WHEEL's first.
    pub fn host_stem(&self) -> String {
        let host = self.packages.host;
        let name = self.source.path.file_name().and_then(|name| name.to_str());
        match name.and_then(|name| name.strip_suffix(".whl")) {
            Some(stem) if stem.split('-').count() >= 5 => stem.to_owned(),
            _ => format!("{}-{}", host.release_of(&host.name), host.tag),
        }
    }

    fn stage(
        &self,
        stem: &str,
        dist_info: &str,
        fill: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<Staged> {
        let Job { input, output, format, .. } = *self.job;
        let path =
            output.join(format!("{stem}{}", if format == Format::Wheel { ".whl" } else { "" }));
        if mirror::check_apart(&path, input).is_err() {
            let cause = "writing it would replace the input; choose another --output-dir";
            return Err(Error::refused(cause).in_file(path));
        }
        Staged::write(format, &path, dist_info, fill)
    }

    fn fill_device(&self, sink: &mut Sink<'_>, device: &Device, cargo: &Cargo<'_>) -> Result<()> {
        for (name, WrittenArchive { path, bytes, .. }) in &cargo.archives {
            let entry =
                Entry { name, mode: PLAIN_MODE, size: *bytes, deflate: self.deflate_archives };
            sink.add(entry, |to| copy(File::open(path).in_file(path)?, *bytes, to))?;
        }
        for (member, fingerprint) in &cargo.databases {
            sink.copy(self.source, member, fingerprint)?;
        }
        sink.add_info("METADATA", &self.packages.device_metadata(device, self.job.requires))?;
        sink.add_info("WHEEL", &self.packages.device_wheel_file())?;
        match self.job.root.trim_end_matches('/') {
            "" => Ok(()),
            root => sink.add_info("top_level.txt", &format!("{root}\n")),
        }
    }

    fn fill_host(&self, sink: &mut Sink<'_>, is_variant: bool) -> Result<()> {
        let host = self.packages.host;
        let is_replaced = |member: &Member| {
            let name = Path::new(&member.name).strip_prefix(&host.dist_info).ok();
            name.and_then(Path::to_str)
                .is_some_and(|name| REPLACED.contains(&name) || (is_variant && name == VARIANTS))
                || self.shim.as_ref().is_some_and(|(_, name)| *name == member.name)
        };
        if let Some((shim, name)) = &self.shim {
            let entry =
                Entry { name, mode: SHIM_MODE, size: shim.bytes.len() as u64, deflate: true };
            sink.add(entry, |to| Ok(to.write_all(&shim.bytes)?))?;
        }
        let mut binaries = self.binaries.iter();
        for (member, role) in self.source.members.iter().zip(self.roles) {
            match role {
                Role::Folder => sink.add_folder(member)?,
                Role::Kept(known, _) if !is_replaced(member) => {
                    sink.copy(self.source, member, known)?
                }
                Role::Fat(_) => {
                    let binary = binaries.next().expect("every fat binary is planned");
                    let size = binary.rewrite.size();
                    let entry =
                        Entry { name: &member.name, mode: member.mode, size, deflate: true };
                    sink.add(entry, |to| binary.write_host(to))?;
                }
                Role::Kept(..) | Role::Database(..) => {}
            }
        }
        if is_variant {
            sink.add_info(VARIANTS, &self.packages.variants())?;
        }
        sink.add_info("METADATA", &host.metadata.with(&self.packages.host_headers(is_variant)))
    }
}
