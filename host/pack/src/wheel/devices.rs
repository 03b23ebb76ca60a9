//! Which device wheel a target's files go to, and how the wheels depend on each other.

use std::collections::BTreeSet;

use kpack_base::{Error, Result};
use kpack_core::processor::Processor;
use kpack_core::search::TARGET_PLACEHOLDER;
use serde_json::{Map, json};

use super::metadata::{Identity, is_package_name};
use crate::targets::{self, Family};

/// What one device wheel is for: a GPU model, a family, a generic target or SPIR-V.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Device(String);

impl Device {
    /// The home of an archive's or a database file's target.
    pub fn of(target: &str) -> Result<Self> {
        match targets::base(target) {
            "gfx11_0" => Ok(Self("gfx110x".into())),
            "gfx11_5" => Ok(Self("gfx115x".into())),
            name if is_package_name(name) => Ok(Self(name.to_ascii_lowercase())),
            _ => Err(Error::refused(format!("the target {target:?} cannot name a package"))),
        }
    }

    fn is_gpu(&self) -> bool {
        Family::of(&self.0).is_some()
    }

    fn is_spirv(&self) -> bool {
        self.0.contains("spirv")
    }

    fn serves(&self, other: &Self) -> bool {
        self.is_spirv() || targets::serves(&self.0, &other.0)
    }

    /// As the names of packages and extras spell it.
    fn label(&self) -> String {
        self.0.replace('_', "-")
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
        let has_wheel = |it: Processor| self.devices.contains(&Device(it.name().into()));
        let covered = Processor::all().filter(|it| it.generic().is_some_and(has_wheel));
        let own = self.devices.iter().filter(|it| it.is_gpu()).map(|&it| it.clone());
        own.chain(covered.map(|it| Device(it.name().into()))).collect()
    }

    fn requirement(&self, device: &Device, marker: &str) -> String {
        format!("Requires-Dist: {} == {}; {marker}", self.name_of(device), self.host.version)
    }

    /// The lines that the host's METADATA gains.
    pub fn host_headers(&self, is_variant: bool) -> Vec<String> {
        let mut lines = vec!["Requires-Dist: rocm-bootstrap".to_owned()];
        let portable = self.devices.iter().filter(|it| it.is_spirv() || it.0.ends_with("-generic"));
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
        lines.push("Provides-Extra: device-all".to_owned());
        lines.extend(self.devices.iter().map(|it| self.requirement(it, "extra == \"device-all\"")));
        lines
    }

    pub fn device_metadata(&self, device: &Device, requires: &[String]) -> String {
        let Identity { name: host, version, .. } = self.host;
        let mut text = format!(
            "Metadata-Version: 2.4\nName: {}\nVersion: {version}\n\
             Summary: GPU code of {host} for {}\nRequires-Dist: {host} == {version}\n",
            self.name_of(device),
            device.0,
        );
        for line in requires.iter().filter(|it| device.is_gpu() || !it.contains(TARGET_PLACEHOLDER))
        {
            text += &format!("Requires-Dist: {}\n", line.replace(TARGET_PLACEHOLDER, &device.0));
        }
        text
    }

    pub fn device_wheel_file(&self) -> String {
        format!(
            "Wheel-Version: 1.0\nGenerator: rocm-kpack-split-python-wheels\n\
             Root-Is-Purelib: false\nTag: {}\n",
            self.host.tag
        )
    }

    /// The `variant.json` of PEP 817.
    pub fn variants(&self) -> String {
        let gpus: Vec<_> = self.gpus().into_iter().map(|gpu| gpu.0).collect();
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
