//! The table of components against GPUs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use kpack_base::Result;
use kpack_install::component::Component;
use kpack_install::machine::{Machine, OVERRIDE_VARIABLE, Override};
use kpack_install::outcome::Outcome;
use kpack_install::support::Support;
use kpack_install::targets::TargetId;
use kpack_install::verdict::Judge;

use super::archives::Flaws;
use super::report::{CheckReport, ComponentSupport};
use crate::outlook::NeededOverride;

/// How each component fares on each GPU that has been asked about, alone in its machine.
pub(super) struct Table<'a> {
    judge: Judge<'a>,
    components: &'a [Component<'a>],
    flaws: &'a Flaws,
    /// For each GPU, by component.
    columns: HashMap<TargetId, Vec<Support>>,
}

impl<'a> Table<'a> {
    pub fn new(judge: Judge<'a>, components: &'a [Component<'a>], flaws: &'a Flaws) -> Self {
        Self { judge, components, flaws, columns: HashMap::new() }
    }

    pub fn column(&mut self, gpu: &TargetId) -> Result<&[Support]> {
        if !self.columns.contains_key(gpu) {
            let alone = Machine { gpus: Vec::new(), ..self.judge.machine.clone() };
            let judge = Judge { machine: &alone, ..self.judge };
            let is_flawed = |outcome: &Outcome| matches!(outcome, Outcome::Loads { entries, .. } if entries.iter().any(|entry| self.flaws.contains_key(&entry.0)));
            let mut column = Vec::new();
            for component in self.components {
                let outcomes = judge.outcomes_in_use(component, gpu)?;
                column.push(if outcomes.iter().any(is_flawed) {
                    Support::Fails
                } else {
                    Support::of(&outcomes)
                });
            }
            self.excuse_copies(gpu, &mut column);
            self.columns.insert(gpu.clone(), column);
        }
        Ok(&self.columns[gpu])
    }

    /// Fedora has a copy of a library for each family. One that is for the GPU is enough.
    fn excuse_copies(&self, gpu: &TargetId, column: &mut [Support]) {
        let families = Vec::from_iter(self.components.iter().map(Component::family));
        if families.iter().all(Option::is_none) {
            return;
        }
        let before = column.to_vec();
        for (position, component) in self.components.iter().enumerate() {
            let is_twin = |other: usize| {
                self.components[other].path.file_name() == component.path.file_name()
                    && (families[other].is_some() || families[position].is_some())
            };
            let is_its_own = families[position].as_ref().is_some_and(|family| family.serves(gpu));
            if before[position] == Support::Fails
                && !is_its_own
                && (0..before.len()).any(|other| before[other] == Support::Runs && is_twin(other))
            {
                column[position] = Support::NotNeeded;
            }
        }
    }

    /// The override under which a component runs, and another component that then does not. One
    /// variable holds for all, so the one that stops none is preferred.
    pub fn override_for(
        &mut self,
        position: usize,
        gpu: &TargetId,
    ) -> Result<Option<(Override, Option<&'a PathBuf>)>> {
        let components = self.components;
        let mut helpful = Vec::new();
        for setting in Override::all_for(gpu.processor()) {
            let column = self.column(&TargetId::of_label(setting.loads))?;
            let stopped = column
                .iter()
                .position(|support| !support.is_enough())
                .map(|other| &components[other].path);
            helpful.extend((column[position] == Support::Runs).then_some((setting, stopped)));
        }
        Ok(helpful.into_iter().min_by_key(|(_, stopped)| stopped.is_some()))
    }

    /// Fills the report's table. Each GPU comes with what HIP takes it for. A problem that holds on
    /// every GPU fails its component's whole row.
    pub fn report(
        &mut self,
        gpus: &[(TargetId, TargetId)],
        report: &mut CheckReport,
    ) -> Result<()> {
        let general =
            Vec::from_iter(report.problems.iter().filter(|problem| problem.target.is_none()));
        let is_ruined = |path: &Path| general.iter().any(|problem| problem.component == path);
        let mut rows = Vec::from_iter(
            self.components.iter().map(|component| ComponentSupport::new(&component.path)),
        );
        for (gpu, seen_as) in gpus {
            let name = gpu.to_string();
            let column = self.column(seen_as)?.to_vec();
            let mut setting = None;
            let mut helped = Vec::new();
            for (position, (row, &support)) in rows.iter_mut().zip(&column).enumerate() {
                let list = match support {
                    _ if is_ruined(&row.path) => &mut row.does_not_run,
                    Support::Runs if gpu == seen_as => &mut row.runs,
                    Support::Runs => &mut row.runs_with_override,
                    Support::NotNeeded => &mut row.not_needed,
                    Support::NotExamined => &mut row.not_examined,
                    Support::Fails => match self.override_for(position, gpu)? {
                        Some((own, stopped)) => {
                            setting = setting.or(stopped.is_none().then_some(own));
                            helped.push(row.path.clone());
                            &mut row.runs_with_override
                        }
                        None => &mut row.does_not_run,
                    },
                };
                list.push(name.clone());
            }
            let is_sound = general.is_empty() && !rows.is_empty();
            let has_problem = report.problems.iter().any(|problem| {
                problem.target.as_deref().is_some_and(|label| TargetId::of_label(label).serves(gpu))
            });
            if is_sound
                && !has_problem
                && gpu == seen_as
                && column.iter().all(|support| support.is_enough())
                && column.contains(&Support::Runs)
            {
                report.runs_on.push(name);
            } else if let Some(setting) = setting.filter(|_| is_sound) {
                let variable = format!("{OVERRIDE_VARIABLE}={}", setting.version);
                report.overrides.push(NeededOverride {
                    target: name,
                    variable,
                    components: helped,
                });
            }
        }
        report.gpus = gpus.iter().map(|(gpu, _)| gpu.to_string()).collect();
        report.components = rows;
        Ok(())
    }
}
