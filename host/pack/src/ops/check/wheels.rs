//! Sorting the wheels of a folder into those that are installed together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_install::targets::TargetId;
use kpack_install::wheel::metadata::{Identity, normalized_name};
use kpack_install::wheel::source::Source;

use super::report::{Cause, CheckReport, Problem};

struct Wheel<'a> {
    path: &'a Path,
    identity: Identity,
}

/// A wheel, and the device wheels beside it that its extras require.
pub(super) struct WheelSet<'a> {
    pub host: &'a Path,
    pub devices: Vec<&'a Path>,
}

/// Reports each wheel that cannot be read, or that lacks the wheels it goes with.
pub(super) fn sets<'a>(
    paths: &'a [PathBuf],
    gpus: &[TargetId],
    report: &mut CheckReport,
) -> Result<Vec<WheelSet<'a>>> {
    let mut wheels = Vec::new();
    for path in paths {
        match Source::open(path).and_then(|source| Identity::read(&source)) {
            Ok(identity) => wheels.push(Wheel { path, identity }),
            Err(error) => report.damaged(path, error)?,
        }
    }
    let wanted =
        Vec::from_iter(gpus.iter().map(|gpu| format!("device-{}", gpu.bare().without_strict())));
    let mut sets = Vec::new();
    let mut claimed = BTreeSet::new();
    for host in wheels.iter().filter(|wheel| !wheel.identity.is_device()) {
        let mut devices = Vec::new();
        for (package, extras) in device_packages(&host.identity) {
            if let Some(device) = device_wheel(&wheels, host, &package) {
                devices.push(device);
            } else if wanted.is_empty() || extras.iter().any(|extra| wanted.contains(extra)) {
                let message = format!("its extra {} requires {package}", extras[0]);
                let hint = "the folder has no such wheel of the same version, build and tags; put it beside the host wheel";
                let cause = Cause::DevicePackageMissing;
                report.problems.push(Problem::new(host.path, cause, message, hint));
            }
        }
        claimed.extend(devices.iter().copied());
        sets.push(WheelSet { host: host.path, devices });
    }
    // Another tool's device wheels are known only by being required.
    sets.retain(|set| !claimed.contains(set.host));
    for Wheel { path, identity } in &wheels {
        if identity.is_device() && !claimed.contains(path) {
            let message = "it was not examined, because no host wheel in its folder requires it";
            let hint = "its host wheel is elsewhere, or it is left from another split";
            report.problems.push(Problem::new(path, Cause::NothingToCheck, message, hint));
        }
    }
    Ok(sets)
}

/// The packages that the `device-` extras pin to the host's version, each with those extras.
fn device_packages(host: &Identity) -> BTreeMap<String, Vec<String>> {
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    for requirement in host.metadata.all("Requires-Dist") {
        let bare = requirement.replace([' ', '"', '\''], "");
        if let Some((pin, extra)) = bare.split_once(";extra==")
            && let Some((package, version)) = pin.split_once("==")
            && extra.starts_with("device-")
            && version.parse().is_ok_and(|pinned| host.version == pinned)
        {
            packages.entry(normalized_name(package)).or_default().push(extra.to_owned());
        }
    }
    packages
}

/// The wheel of a device package that was split from the same wheel as `host`.
fn device_wheel<'a>(wheels: &[Wheel<'a>], host: &Wheel<'_>, package: &str) -> Option<&'a Path> {
    let own = &host.identity;
    // AMD's tool, like our first release, takes the tag from WHEEL and not from the file's name.
    [&own.tag, &own.first_tag].into_iter().find_map(|tag| {
        let is_match = |Wheel { path, identity }: &&Wheel<'_>| {
            path.parent() == host.path.parent()
                && normalized_name(&identity.name) == package
                && (&identity.version, &identity.tag) == (&own.version, tag)
                && (identity.build.is_none() || identity.build == own.build)
        };
        let matches = wheels.iter().filter(is_match);
        Some(matches.max_by_key(|wheel| wheel.identity.build.is_some())?.path)
    })
}
