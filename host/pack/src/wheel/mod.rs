//! Splitting a Python wheel into a host wheel and one wheel for each device.

mod devices;
mod layout;
mod metadata;
mod record;
mod sink;
mod source;
mod survey;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use devices::{Device, Packages};
use kpack_base::output::WorkFolder;
use kpack_base::{Error, InFile, Result};
use kpack_binary::shim::Shim;
use kpack_core::archive::Scheme;
use kpack_core::search::TARGET_PLACEHOLDER;
use layout::{Cargo, Layout};
use metadata::Identity;
pub use metadata::is_package_name;
pub use sink::Format;
use source::Source;
use survey::{Reason, Role};

use crate::scan::Handler;
use crate::split::archives::{Archives, Destination};
use crate::split::binary::{PlannedBinary, from_binary, kernel_name};
use crate::split::{ARCHIVE_FOLDER, archive_path};
use crate::{SplitOptions, SplitReport, any_hip, mirror};

/// One wheel to split.
pub struct Job<'a> {
    pub input: &'a Path,
    pub output: &'a Path,
    pub format: Format,
    /// What the names of device packages start with.
    pub prefix: &'a str,
    /// The folder whose binaries are split, with a final slash, or nothing for the whole wheel.
    pub root: &'a str,
    /// What device wheels require besides the host wheel.
    pub requires: &'a [String],
    pub handlers: &'a [Handler],
    /// Also write a variant wheel with this label.
    pub variant_label: Option<&'a str>,
    /// Where fat binaries and archives wait, if not in the output folder.
    pub tmp_dir: Option<&'a Path>,
}

impl Job<'_> {
    /// Returns what was split, and the new wheels.
    pub fn run(&self, options: &SplitOptions) -> Result<(SplitReport, Vec<PathBuf>)> {
        let parent = self.tmp_dir.unwrap_or(self.output);
        mirror::check_apart(self.input, self.output)
            .and(mirror::check_apart(self.input, parent))?;
        let source = Source::open(self.input)?;
        let host = Identity::read(&source)?;
        let scratch = WorkFolder::create(parent, &self.output.join(&host.dist_info))?;
        let spool = scratch.path().join("members");
        // Messages must name the member, not its unpacked copy.
        let (mut report, wheels) =
            self.split(&source, &host, &spool, scratch.path(), options).map_err(
                |error| match error.path().and_then(|path| path.strip_prefix(&spool).ok()) {
                    Some(name) if !name.as_os_str().is_empty() => {
                        let member = self.input.join(name);
                        error.with_path(member)
                    }
                    _ => error,
                },
            )?;
        for note in &mut report.notes {
            *note = note.replace(&*spool.to_string_lossy(), &self.input.to_string_lossy());
        }
        Ok((report, wheels))
    }

    /// A member's path from the overlay root, if it lies there once it is installed.
    fn in_root<'n>(&self, name: &'n str) -> Option<&'n Path> {
        let installed = match name.split_once('/') {
            // Installers empty these two into site-packages, and the others who knows where.
            Some((top, rest)) if top.ends_with(".data") && !self.root.starts_with(top) => {
                rest.strip_prefix("platlib/").or(rest.strip_prefix("purelib/"))?
            }
            _ => name,
        };
        installed.strip_prefix(self.root).map(Path::new)
    }

    fn split(
        &self,
        source: &Source,
        host: &Identity,
        spool: &Path,
        scratch: &Path,
        options: &SplitOptions,
    ) -> Result<(SplitReport, Vec<PathBuf>)> {
        let (roles, group) = (survey::survey(self, source, spool, options.threads)?, host.group());
        let shim = any_hip::choose_shim(options.any_hip, options.shim.as_deref())?;
        // The root of site-packages is shared with other wheels.
        let shim_name = any_hip::shim_name(self.root.is_empty().then_some(&group));
        let shim = shim.as_ref().map(|shim| (shim, format!("{ARCHIVE_FOLDER}/{shim_name}")));
        let binaries = self.plan(source, &roles, &group, shim.as_ref(), options)?;
        let notes = notes_on_unsplit(source, &roles);
        if binaries.is_empty() {
            let found: String = notes.iter().map(|note| format!("\n  {note}")).collect();
            let cause =
                format!("there is no fat binary in the overlay root ./{}{found}", self.root);
            return Err(Error::refused(cause).in_file(self.input));
        }
        let archives = Archives::plan(&binaries, &group, options, |target| Destination {
            path: scratch.join(archive_path(&group, target)),
            family: target.to_owned(),
            declared: Vec::new(),
        })?;
        let mut report = archives.write(|_, _| Vec::new())?;
        report.notes.extend(notes);

        let cargo = self.assign(source, &roles, &report, scratch)?;
        let packages = Packages { host, prefix: self.prefix, devices: cargo.keys().collect() };
        let deflate_archives = options.write.scheme == Scheme::None;
        let (roles, binaries) = (&roles, &binaries);
        let layout = Layout {
            job: self,
            source,
            roles,
            binaries,
            packages,
            deflate_archives,
            shim: shim.map(|(shim, path)| (shim, format!("{}{path}", self.root))),
        };
        let wheels = layout.write(&cargo)?;
        if !layout.host_stem().ends_with(&host.tag) {
            let tag = &host.tag;
            let note = format!("device wheels have WHEEL's first tag, {tag}, not the file name's");
            report.notes.push(note);
        }
        Ok((report, wheels))
    }

    fn plan(
        &self,
        source: &Source,
        roles: &[Role],
        group: &str,
        shim: Option<&(&Shim, String)>,
        options: &SplitOptions,
    ) -> Result<Vec<PlannedBinary>> {
        let mut binaries = Vec::new();
        for (member, role) in source.members.iter().zip(roles) {
            if let (Role::Fat(path), Some(relative)) = (role, self.in_root(&member.name)) {
                let search = vec![from_binary(relative, &archive_path(group, TARGET_PLACEHOLDER))];
                let mut binary =
                    PlannedBinary::new(path, kernel_name(relative), search, None, options)?;
                if let Some((shim, from_root)) = shim {
                    binary.attach(shim, &from_binary(relative, from_root))?;
                }
                binaries.push(binary);
            }
        }
        Ok(binaries)
    }

    /// Shares the archives and database files out among the devices.
    fn assign<'a>(
        &self,
        source: &'a Source,
        roles: &'a [Role],
        report: &'a SplitReport,
        scratch: &Path,
    ) -> Result<BTreeMap<Device, Cargo<'a>>> {
        let mut cargo = BTreeMap::<_, Cargo<'_>>::new();
        for archive in &report.archives {
            let relative = archive.path.strip_prefix(scratch).unwrap_or(&archive.path);
            let name = format!("{}{}", self.root, kernel_name(relative));
            if let Some(member) = source.members.iter().find(|member| member.name == name) {
                let cause = "a device wheel would overwrite it; split the original wheel instead";
                return Err(Error::refused(cause).in_file(source.path_of(member)));
            }
            let device = Device::of(&archive.targets[0]).in_file(self.input)?;
            cargo.entry(device).or_default().archives.push((name, archive));
        }
        for (member, role) in source.members.iter().zip(roles) {
            if let Role::Database(fingerprint, device) = role {
                cargo.entry(device.clone()).or_default().databases.push((member, fingerprint));
            }
        }
        Ok(cargo)
    }
}

fn notes_on_unsplit(source: &Source, roles: &[Role]) -> Vec<String> {
    let notes = source.members.iter().zip(roles).filter_map(|(member, role)| {
        let Role::Kept(_, Some(reason)) = role else { return None };
        let reason = match reason {
            Reason::OutsideRoot => {
                "is outside the overlay root, so it keeps its GPU code; --overlay-root . takes in all of site-packages"
            }
            Reason::SplitAlready => "is split already, and stays as it is",
        };
        Some(format!("{} {reason}", member.name))
    });
    notes.collect()
}
