//! Which device wheel a target's files go to, and how the wheels depend on each other.

use std::collections::BTreeSet;

use kpack_base::{Refusal, Result};
use kpack_core::search::TARGET_PLACEHOLDER;
use kpack_install::targets::{Selection, TargetId, TargetKind};
use kpack_install::wheel::metadata::{DEVICE_SUMMARY, Identity, is_package_name};

use super::variant;

const ALL_EXTRA: &str = "device-all";

/// What one device wheel is for: a GPU model, a family, a generic target or SPIR-V.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Device(pub TargetId);

impl Device {
    /// The home of an archive's or a database file's target.
    pub fn of(target: &str) -> Result<Self> {
        let home = TargetId::of_label(target).bare().without_strict();
        match home.as_str() {
            "gfx11_0" => Ok(Self(TargetId::of_label("gfx110x"))),
            "gfx11_5" => Ok(Self(TargetId::of_label("gfx115x"))),
            name if is_package_name(name) => Ok(Self(home)),
            _ => {
                Err(Refusal::UnsafePath
                    .because(format!("the target {target:?} cannot name a package")))
            }
        }
    }

    fn is_gpu(&self) -> bool {
        self.0.kind() == TargetKind::Gpu
    }

    /// Whether its code runs on several GPU models.
    fn is_portable(&self) -> bool {
        matches!(self.0.kind(), TargetKind::Generic | TargetKind::Spirv)
    }

    fn serves(&self, other: &Self) -> bool {
        self.0.kind() == TargetKind::Spirv || self.0.serves(&other.0)
    }

    /// As the names of packages and extras spell it.
    fn label(&self) -> String {
        self.0.as_str().replace('_', "-")
    }
}

/// The device wheels of one host wheel.
pub(super) struct Packages<'a> {
    pub host: &'a Identity,
    pub prefix: &'a str,
    pub devices: BTreeSet<&'a Device>,
    /// The GPUs that were asked for.
    pub selection: &'a Selection,
    pub rocm_bootstrap: bool,
}

/// An extra of the host wheel.
pub(super) struct Extra<'a> {
    pub name: String,
    pub devices: Vec<&'a Device>,
}

impl Packages<'_> {
    pub fn name_of(&self, device: &Device) -> String {
        format!("{}-{}", self.prefix, device.label())
    }

    /// The GPUs that have a wheel of their own, or whose generic target has.
    pub fn gpus(&self) -> BTreeSet<Device> {
        let generic = self.devices.iter().filter(|device| device.0.kind() == TargetKind::Generic);
        let covered = generic
            .flat_map(|device| device.0.known_gpus())
            .map(|gpu| Device(gpu.without_strict()));
        // A generic target also covers GPUs whose own code and databases were dropped.
        let is_wanted = |gpu: &Device| {
            self.selection.includes(&gpu.0)
                || self
                    .selection
                    .targets()
                    .iter()
                    .any(|target| target.bare().without_strict() == gpu.0)
        };
        self.devices
            .iter()
            .copied()
            .filter(|device| device.is_gpu())
            .cloned()
            .chain(covered.filter(is_wanted))
            .collect()
    }

    fn requirement(&self, device: &Device) -> String {
        format!("Requires-Dist: {} == {}", self.name_of(device), self.host.version)
    }

    pub fn extras(&self) -> Vec<Extra<'_>> {
        let devices = || self.devices.iter().copied();
        let portable = devices().filter(|device| device.is_portable()).cloned();
        let one = |wanted: Device| Extra {
            name: format!("device-{}", wanted.label()),
            devices: devices().filter(|device| device.serves(&wanted)).collect(),
        };
        let all = Extra { name: ALL_EXTRA.into(), devices: devices().collect() };
        self.gpus().into_iter().chain(portable).map(one).chain([all]).collect()
    }

    /// The lines that the host's METADATA gains.
    pub fn host_headers(&self, is_variant: bool) -> Vec<String> {
        let mut lines = Vec::new();
        if self.rocm_bootstrap {
            lines.push("Requires-Dist: rocm-bootstrap".to_owned());
        }
        for Extra { name, devices } in self.extras() {
            lines.push(format!("Provides-Extra: {name}"));
            for device in devices {
                lines.push(format!("{}; extra == \"{name}\"", self.requirement(device)));
            }
        }
        // A marker could pick one GPU's wheels, but uv finds it false and twine refuses it.
        if is_variant {
            lines.extend(self.devices.iter().map(|device| self.requirement(device)));
        }
        lines
    }

    pub fn device_metadata(&self, device: &Device, requires: &[String]) -> String {
        let Identity { name: host, version, .. } = self.host;
        let mut text = format!(
            "Metadata-Version: 2.4\nName: {}\nVersion: {version}\n\
             Summary: {DEVICE_SUMMARY} {host} for {}\nRequires-Dist: {host} == {version}\n",
            self.name_of(device),
            device.0,
        );
        for line in
            requires.iter().filter(|line| device.is_gpu() || !line.contains(TARGET_PLACEHOLDER))
        {
            text += &format!(
                "Requires-Dist: {}\n",
                line.replace(TARGET_PLACEHOLDER, device.0.as_str())
            );
        }
        // This is the package's page on an index, and `twine check --strict` wants one.
        text + &format!(
            "Description-Content-Type: text/plain\n\n\
             This package holds the GPU code of {host} {version} for {}.\n\
             The device extras of {host} install it.\n",
            device.0
        )
    }

    pub fn device_wheel_file(&self) -> String {
        let build =
            self.host.build.as_ref().map_or(String::new(), |build| format!("Build: {build}\n"));
        let tags = String::from_iter(self.host.tags().iter().map(|tag| format!("Tag: {tag}\n")));
        format!(
            "Wheel-Version: 1.0\nGenerator: rocm-kpack-split-python-wheels\n\
             Root-Is-Purelib: false\n{build}{tags}"
        )
    }

    pub fn variant_document(&self, label: &str) -> String {
        variant::document(label, self.gpus().iter().map(|gpu| gpu.0.as_str()))
    }
}
