//! What goes into each of the new wheels.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use kpack_base::sys::Readers;
use kpack_base::{InFile, Refusal, Result};
use kpack_core::archive::Scheme;
use kpack_install::targets::TargetId;
use kpack_install::wheel::metadata::Identity;
use kpack_install::wheel::source::{Member, PLAIN_MODE, Source, copy};
use kpack_pack::any_hip::SHIM_MODE;
use kpack_pack::change::{Change, Content, Guard, check_apart};
use kpack_pack::splitting::packing::Packing;
use kpack_pack::wheel_file::sink::{NewFile, NewPackage, Sink, WheelFormat};

use super::devices::{Device, Packages};
use super::options::WheelOptions;
use super::report::{WheelDownload, WheelSize};
use super::survey::Role;

/// The files of `.dist-info` that are written anew, or that sign what no longer holds.
const REPLACED: [&str; 4] = ["METADATA", "RECORD", "RECORD.jws", "RECORD.p7s"];
const VARIANTS: &str = "variant.json";

/// What one device wheel holds.
#[derive(Default)]
pub(super) struct DevicePayload {
    /// Where each archive waits, by its name in the wheel.
    pub archives: BTreeMap<String, PathBuf>,
    /// Positions among the input's members.
    pub databases: Vec<usize>,
}

pub(super) struct WheelLayout {
    pub options: WheelOptions,
    pub output: PathBuf,
    pub source: Source,
    pub host: Identity,
    /// One for each member.
    pub roles: Vec<Role>,
    pub packing: Packing,
    pub payloads: BTreeMap<Device, DevicePayload>,
    /// The shim's name in the host wheel.
    pub shim_member: String,
    /// Who may read the input.
    pub readers: Readers,
}

enum Part<'a> {
    Device(&'a Device),
    Host { is_variant: bool },
}

/// One package to write.
struct NewWheel<'a> {
    path: PathBuf,
    dist_info: String,
    part: Part<'a>,
}

impl WheelLayout {
    pub fn packages(&self) -> Packages<'_> {
        Packages {
            host: &self.host,
            prefix: &self.options.device_prefix,
            devices: self.payloads.keys().collect(),
            selection: &self.packing.settings.selection,
            rocm_bootstrap: self.options.rocm_bootstrap,
        }
    }

    /// The input's own name if it is a wheel's.
    pub fn host_stem(&self) -> String {
        let own = self.source.wheel_stem().map(str::to_owned);
        own.unwrap_or_else(|| self.host.file_stem_of(&self.host.name))
    }

    pub fn path_of(&self, stem: String) -> PathBuf {
        self.output.join(stem + if self.options.format == WheelFormat::Wheel { ".whl" } else { "" })
    }

    /// The device wheels come first.
    fn wheels(&self) -> Vec<NewWheel<'_>> {
        let packages = self.packages();
        let mut wheels = Vec::new();
        for device in self.payloads.keys() {
            let name = packages.name_of(device);
            let dist_info = format!("{}.dist-info", self.host.release_of(&name));
            wheels.push(NewWheel {
                path: self.path_of(self.host.file_stem_of(&name)),
                dist_info,
                part: Part::Device(device),
            });
        }
        let host = |stem, is_variant| NewWheel {
            path: self.path_of(stem),
            dist_info: self.host.dist_info.clone(),
            part: Part::Host { is_variant },
        };
        wheels.push(host(self.host_stem(), false));
        if self.options.variant {
            let label = &self.options.variant_label;
            wheels.push(host(format!("{}-{label}", self.host_stem()), true));
        }
        wheels
    }

    pub fn declare(&self, guard: &mut Guard) -> Result<()> {
        if let Some(shim) = &self.options.split.shim {
            guard.reads(shim);
        }
        self.packing.declare_originals(guard);
        for NewWheel { path, .. } in self.wheels() {
            if check_apart(&path, &self.source.path).is_err() {
                let cause = "writing it would replace the input; choose another --output-dir";
                return Err(Refusal::WouldOverwrite.because(cause).in_file(path));
            }
            let is_folder = self.options.format == WheelFormat::Directory;
            guard.writes(path, if is_folder { Content::Folder } else { Content::Made });
        }
        Ok(())
    }

    pub fn write(&self, change: &mut Change) -> Result<Vec<PathBuf>> {
        let wheels = self.wheels();
        for NewWheel { path, dist_info, part } in &wheels {
            let package =
                NewPackage { format: self.options.format, path, dist_info, readers: self.readers };
            package.write(change, &self.options.split.progress, |sink| match *part {
                Part::Device(device) => self.fill_device(sink, device),
                Part::Host { is_variant } => self.fill_host(sink, is_variant),
            })?;
        }
        change.flush()?;
        Ok(wheels.into_iter().map(|wheel| wheel.path).collect())
    }

    /// The size of each member that is copied as it is, and the target of one that is a database's.
    pub fn copies(&self) -> impl Iterator<Item = (u64, Option<TargetId>)> {
        self.source.members.iter().zip(&self.roles).filter_map(|(member, role)| match role {
            Role::Kept(..) => Some((member.size, None)),
            Role::Database(_, device) => Some((member.size, Some(device.0.clone()))),
            _ => None,
        })
    }

    /// What each extra downloads, given the sizes of what `write` wrote.
    pub fn downloads(&self, sizes: &[WheelSize]) -> Vec<WheelDownload> {
        let of_device = BTreeMap::from_iter(self.payloads.keys().zip(sizes));
        let host = sizes[self.payloads.len()].bytes;
        let packages = self.packages();
        let downloads = packages.extras().into_iter().map(|extra| WheelDownload {
            bytes: host + extra.devices.iter().map(|device| of_device[device].bytes).sum::<u64>(),
            extra: extra.name,
        });
        downloads.collect()
    }

    fn fill_device(&self, sink: &mut Sink<'_>, device: &Device) -> Result<()> {
        let payload = &self.payloads[device];
        let deflate = self.options.split.write.scheme == Scheme::None;
        for (name, path) in &payload.archives {
            let archive = File::open(path).in_file(path)?;
            let size = archive.metadata().in_file(path)?.len();
            sink.add(NewFile { name, mode: PLAIN_MODE, size, deflate }, |to| {
                copy(archive, size, to)
            })?;
        }
        for &position in &payload.databases {
            if let Role::Database(fingerprint, _) = &self.roles[position] {
                sink.copy(&self.source, &self.source.members[position], fingerprint)?;
            }
        }
        let packages = self.packages();
        sink.add_info("METADATA", &packages.device_metadata(device, &self.options.requires))?;
        sink.add_info("WHEEL", &packages.device_wheel_file())?;
        match self.options.overlay_root.trim_end_matches('/') {
            "" => Ok(()),
            root => sink.add_info("top_level.txt", &format!("{root}\n")),
        }
    }

    fn fill_host(&self, sink: &mut Sink<'_>, is_variant: bool) -> Result<()> {
        let shim = self.packing.settings.shim.as_ref();
        let is_replaced = |member: &Member| {
            let in_info = Path::new(&member.name)
                .strip_prefix(&self.host.dist_info)
                .ok()
                .and_then(Path::to_str);
            in_info.is_some_and(|name| REPLACED.contains(&name) || (is_variant && name == VARIANTS))
                || (shim.is_some() && member.name == self.shim_member)
        };
        if let Some(shim) = shim {
            let file = NewFile {
                name: &self.shim_member,
                mode: SHIM_MODE,
                size: shim.bytes.len() as u64,
                deflate: true,
            };
            sink.add(file, |to| Ok(to.write_all(&shim.bytes)?))?;
        }
        let mut binaries = self.packing.binaries.iter();
        for (member, role) in self.source.members.iter().zip(&self.roles) {
            match role {
                Role::Folder => sink.add_folder(member)?,
                Role::Kept(known, _) if !is_replaced(member) => {
                    sink.copy(&self.source, member, known)?
                }
                Role::Fat(_) => {
                    let binary = binaries.next().expect("every fat binary is planned");
                    let file = NewFile {
                        name: &member.name,
                        mode: member.mode,
                        size: binary.rewrite.size(),
                        deflate: true,
                    };
                    sink.add(file, |to| binary.write_host(to))?;
                }
                Role::Kept(..) | Role::Database(..) | Role::Dropped(_) => {}
            }
        }
        let packages = self.packages();
        if is_variant {
            sink.add_info(VARIANTS, &packages.variant_document(&self.options.variant_label))?;
        }
        sink.add_info("METADATA", &self.host.metadata.with(&packages.host_headers(is_variant)))
    }
}
