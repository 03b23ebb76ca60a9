//! Which GPUs each component of an install runs on.

use std::collections::BTreeSet;

use crate::component::{Component, Part};
use crate::install::Install;
use crate::machine::Override;
use crate::outcome::Outcome;
use crate::targets::{TargetId, TargetKind};

/// How a component fares on a GPU, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    /// It runs.
    Runs,
    /// It is not for that GPU, and the rest of the install does without it.
    NotNeeded,
    /// It depends on something that was not examined.
    NotExamined,
    /// It does not run.
    Fails,
}

impl Support {
    /// That of a component whose parts have these outcomes.
    pub fn of(outcomes: &[Outcome]) -> Self {
        let each = outcomes.iter().map(|outcome| match outcome {
            Outcome::Optional => Self::NotNeeded,
            Outcome::Unreadable(_) => Self::Fails,
            _ if outcome.works() => Self::Runs,
            _ if outcome.fails() => Self::Fails,
            _ => Self::NotExamined,
        });
        each.max().unwrap_or(Self::Runs)
    }

    /// Whether the install as a whole can run.
    pub fn is_enough(self) -> bool {
        self <= Self::NotNeeded
    }
}

impl Install {
    /// The labels of all the code that these components have.
    pub fn labels_of(&self, components: &[Component<'_>]) -> BTreeSet<String> {
        let mut labels = BTreeSet::new();
        for part in components.iter().flat_map(|component| &component.parts) {
            let files = match part {
                Part::Fat(file) => std::slice::from_ref(file),
                Part::Files(files) => &files.files,
                Part::Split(file) => {
                    labels.extend(
                        self.packed(file).iter().flat_map(|binary| self.installed_targets(binary)),
                    );
                    continue;
                }
            };
            labels.extend(
                files
                    .iter()
                    .flat_map(|file| file.targets())
                    .flat_map(|targets| targets.keys().cloned()),
            );
        }
        labels
    }

    /// Each GPU that some of these components have code for, also under an override.
    pub fn gpus_of(&self, components: &[Component<'_>]) -> Vec<TargetId> {
        let labels = self.labels_of(components);
        let targets = labels.iter().map(|label| TargetId::of_label(label).bare());
        let mut gpus = BTreeSet::from_iter(targets.flat_map(|target| match target.kind() {
            TargetKind::Gpu => vec![target],
            _ => target.known_gpus(),
        }));
        gpus.extend(Vec::from_iter(
            gpus.iter().flat_map(|gpu| Override::users_of(gpu.as_str())).map(TargetId::of_label),
        ));
        let mut gpus = Vec::from_iter(gpus);
        gpus.sort_by_key(|gpu| (gpu.as_str().split('-').next().map(str::len), gpu.clone()));
        gpus
    }
}
