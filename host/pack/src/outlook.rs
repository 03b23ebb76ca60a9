//! How an install will fare on the GPUs that it is kept for.

use std::path::PathBuf;

use kpack_base::Result;
use kpack_install::component::Component;
use kpack_install::json;
use kpack_install::machine::{OVERRIDE_VARIABLE, Override};
use kpack_install::targets::TargetId;
use kpack_install::verdict::{Judge, Verdict};
use serde::Serialize;

/// A component that does not run on a GPU.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unserved {
    /// Its library, or else its file or folder.
    #[serde(serialize_with = "json::path")]
    pub path: PathBuf,
    /// The GPU.
    pub target: String,
    /// What is missing.
    pub reason: String,
}

/// A GPU that runs the install only if HIP takes it for another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NeededOverride {
    /// The GPU.
    pub target: String,
    /// What to set, such as `HSA_OVERRIDE_GFX_VERSION=11.0.0`.
    pub variable: String,
    /// The components that need it.
    #[serde(serialize_with = "json::paths")]
    pub components: Vec<PathBuf>,
}

/// What stands between a result and the GPUs that it was made for.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Outlook {
    /// Each kept GPU that needs an override.
    pub overrides: Vec<NeededOverride>,
    /// Each component that will not run on a kept GPU, even with that override.
    pub will_not_run: Vec<Unserved>,
}

impl Outlook {
    pub(crate) fn of(
        judge: Judge<'_>,
        components: &[Component<'_>],
        gpus: &[TargetId],
    ) -> Result<Self> {
        let mut outlook = Self::default();
        for gpu in gpus {
            let mut helped = Vec::new();
            let mut unserved = Vec::new();
            for component in components {
                let judgement = judge.judge(component, gpu)?;
                if let Verdict::RunsWithOverride(_) = judgement.verdict {
                    helped.push(judge.install.name_of(&component.path));
                }
                unserved.extend(judgement.reason(component, gpu).map(|reason| (component, reason)));
            }
            // One variable holds for all components, so take the value that fails the fewest.
            let mut best = None;
            for setting in Override::all_for(gpu.processor()).filter(|_| !helped.is_empty()) {
                let seen_as = &TargetId::of_label(setting.loads);
                let mut failing = Vec::new();
                for component in components {
                    let reason = judge.judge(component, seen_as)?.reason(component, seen_as);
                    failing.extend(reason.map(|reason| (component, reason)));
                }
                if best.is_none() || failing.len() < unserved.len() {
                    best = Some(setting);
                    unserved = failing;
                }
            }
            if let Some(Override { version, .. }) = best {
                let variable = format!("{OVERRIDE_VARIABLE}={version}");
                outlook.overrides.push(NeededOverride {
                    target: gpu.to_string(),
                    variable,
                    components: helped,
                });
            }
            for (component, mut reason) in unserved {
                judge.install.rename_in_text(&mut reason);
                let path = judge.install.name_of(&component.path);
                outlook.will_not_run.push(Unserved { path, target: gpu.to_string(), reason });
            }
        }
        Ok(outlook)
    }
}
