//! Which device wheel a target's files go to, and how the wheels depend on each other.

use std::collections::BTreeSet;

use kpack_base::{Refusal, Result};

use kpack_core::search::TARGET_PLACEHOLDER;
use serde_json::{Map, json};

use super::metadata::{Identity, is_package_name};
use crate::targets::{TargetId, TargetKind};

const ALL_EXTRA: &str = "Provides-Extra: device-all";
const DEVICE_SUMMARY: &str = "Summary: GPU code of";

/// What one device wheel is for: a GPU model, a family, a generic target or SPIR-V.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Device(TargetId);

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
}

impl Packages<'_> {
    pub fn name_of(&self, device: &Device) -> String {
        format!("{}-{}", self.prefix, device.label())
    }

    /// The GPUs that have a wheel of their own, or whose generic target has.
    fn gpus(&self) -> BTreeSet<Device> {
        let generic = self.devices.iter().filter(|device| device.0.kind() == TargetKind::Generic);
        let covered = generic
            .flat_map(|device| device.0.known_gpus())
            .map(|gpu| Device(gpu.without_strict()));
        self.devices
            .iter()
            .copied()
            .filter(|device| device.is_gpu())
            .cloned()
            .chain(covered)
            .collect()
    }

    /// Whether a METADATA file is that of a host or device wheel.
    pub fn wrote(metadata: &str) -> bool {
        metadata.lines().any(|line| line == ALL_EXTRA || line.starts_with(DEVICE_SUMMARY))
    }

    fn requirement(&self, device: &Device, marker: &str) -> String {
        format!("Requires-Dist: {} == {}; {marker}", self.name_of(device), self.host.version)
    }

    /// The lines that the host's METADATA gains.
    pub fn host_headers(&self, is_variant: bool) -> Vec<String> {
        let mut lines = vec!["Requires-Dist: rocm-bootstrap".to_owned()];
        let portable = self.devices.iter().filter(|device| device.is_portable());
        for wanted in self.gpus().iter().chain(portable.copied()) {
            let extra = format!("device-{}", wanted.label());
            lines.push(format!("Provides-Extra: {extra}"));
            for device in self.devices.iter().filter(|device| device.serves(wanted)) {
                lines.push(self.requirement(device, &format!("extra == \"{extra}\"")));
                if is_variant && wanted.is_gpu() {
                    let marker =
                        format!("\"amd :: gfx_arch :: {}\" in variant_properties", wanted.0);
                    lines.push(self.requirement(device, &marker));
                }
            }
        }
        lines.push(ALL_EXTRA.to_owned());
        lines.extend(
            self.devices.iter().map(|device| self.requirement(device, "extra == \"device-all\"")),
        );
        lines
    }

    pub fn device_metadata(&self, device: &Device, requires: &[String]) -> String {
        let Identity { name: host, version, .. } = self.host;
        let mut text = format!(
            "Metadata-Version: 2.4\nName: {}\nVersion: {version}\n\
             {DEVICE_SUMMARY} {host} for {}\nRequires-Dist: {host} == {version}\n",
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
        text
    }

    pub fn device_wheel_file(&self) -> String {
        let build =
            self.host.build.as_ref().map_or(String::new(), |build| format!("Build: {build}\n"));
        format!(
            "Wheel-Version: 1.0\nGenerator: rocm-kpack-split-python-wheels\n\
             Root-Is-Purelib: false\n{build}Tag: {}\n",
            self.host.tag
        )
    }

    /// The `variant.json` of PEP 817.
    pub fn variants(&self) -> String {
        let gpus: Vec<_> = self.gpus().into_iter().map(|gpu| gpu.0.to_string()).collect();
        let variants: Map<_, _> =
            gpus.iter().map(|gpu| (gpu.clone(), json!({"amd": {"gfx_arch": [gpu]}}))).collect();
        let document = json!({
            "providers": {"amd": {
                "install-time": true,
                "plugin-api": "amd_variant_provider.plugin:AMDVariantPlugin",
                "requires": ["amd-variant-provider >= 1.0"],
            }},
            "default-priorities": {"namespace": ["amd"], "property": {"amd": {"gfx_arch": gpus}}},
            "variants": variants,
        });
        format!("{document:#}\n")
    }
}
