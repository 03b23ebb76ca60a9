//! Whether each split binary loads on each GPU.

use std::collections::HashSet;
use std::path::PathBuf;

use kpack_base::{Progress, Result};
use kpack_load::{Loader, LoaderOptions};

use super::archives::{Archives, EntryId};
use super::diagnosis::{self, Diagnosis};
use super::kernel_names::NameCheck;
use super::loading::{Installed, Outcome};
use super::report::{Cause, CheckReport, CheckedBinary, Problem};
use super::unsplit::hip_takes;
use crate::note::{NoteKind, comma_separated};
use crate::targets::{TargetId, TargetKind};

pub(super) struct SplitBinaries {
    options: LoaderOptions,
    binaries: Vec<Installed>,
}

/// The GPUs that a target may mean, itself first: a real one states each feature that it has.
fn completions(target: &TargetId) -> Vec<TargetId> {
    let mut gpus = vec![target.clone()];
    for feature in
        ["sramecc", "xnack"].into_iter().filter(|feature| !target.as_str().contains(feature))
    {
        let stated =
            gpus.iter().flat_map(|gpu| ['+', '-'].map(|sign| format!("{gpu}:{feature}{sign}")));
        gpus.extend(Vec::from_iter(stated.filter_map(|gpu| gpu.parse::<TargetId>().ok())));
    }
    gpus
}

impl SplitBinaries {
    pub fn read(paths: &[PathBuf], report: &mut CheckReport) -> Result<Self> {
        let mut options = LoaderOptions::from_env();
        options.debug = false;
        let first = paths.first().cloned().unwrap_or_default();
        if !paths.is_empty() && options.path.len() + options.path_prefix.len() > 0 {
            report.notes.add(
                &first,
                NoteKind::Environment,
                "ROCM_KPACK_PATH or its _PREFIX is set, and is followed",
            );
        }
        if options.disabled {
            report.notes.add(
                &first,
                NoteKind::Environment,
                "ROCM_KPACK_DISABLE is on, so HIP would load nothing",
            );
        }
        let mut binaries = Vec::new();
        for path in paths {
            match Installed::read(path, &options) {
                Ok(binary) => binaries.push(binary),
                Err(error) => report.damaged(path, error)?,
            }
        }
        Ok(Self { options, binaries })
    }

    /// The real path of each archive that some marker leads to.
    pub fn installed_archives(&self) -> impl Iterator<Item = PathBuf> {
        self.binaries.iter().flat_map(|binary| binary.archives.iter().cloned())
    }

    pub fn check(
        &self,
        gpus: &[TargetId],
        archives: &Archives,
        progress: &Progress,
        report: &mut CheckReport,
    ) -> Result<()> {
        let mut checker = Checker {
            loader: Loader::new(self.options.clone()),
            archives,
            diagnosis: Diagnosis::new(archives, &self.options),
            names: NameCheck::default(),
            are_gpus_named: !gpus.is_empty(),
            report,
        };
        for binary in &self.binaries {
            progress.check()?;
            let gpus = if gpus.is_empty() { checker.own_targets(binary)? } else { gpus.to_vec() };
            let mut loads_on = Vec::new();
            for gpu in gpus {
                if checker.loads(binary, &gpu)? {
                    loads_on.push(gpu.to_string());
                }
            }
            let wrappers = binary.binary.indices.len();
            checker.report.binaries.push(CheckedBinary {
                path: binary.path().to_owned(),
                wrappers,
                loads_on,
            });
        }
        Ok(())
    }
}

struct Checker<'a> {
    loader: Loader,
    archives: &'a Archives,
    diagnosis: Diagnosis<'a>,
    names: NameCheck,
    are_gpus_named: bool,
    report: &'a mut CheckReport,
}

impl Checker<'_> {
    /// The installed targets that a binary was built for, as far as that is known.
    fn own_targets(&mut self, binary: &Installed) -> Result<Vec<TargetId>> {
        let installed = binary.installed_targets(self.archives);
        let with_keys = binary.targets_with_keys(self.archives);
        // Nothing tells what a binary with no stamps and no code was built for.
        let is_unknown = binary.stamps.is_empty() && with_keys.is_empty();
        let own = installed.iter().filter(|&&target| {
            is_unknown || with_keys.contains(target) || binary.stamps.contains_key(target)
        });
        let own: Vec<_> = own.map(|label| TargetId::of_label(label)).collect();
        // Archives that are there but do not open are in the report already.
        if binary.archives.is_empty() {
            self.report.problems.push(self.diagnosis.no_archive(binary, None)?);
        } else if own.is_empty() && !installed.is_empty() {
            let note = format_args!(
                "it loads on no installed target; it was built for {}",
                comma_separated(binary.stamps.keys())
            );
            self.report.notes.about(binary.path(), NoteKind::NoCode, note);
        }
        Ok(own)
    }

    /// Whether every wrapper loads on some GPU that the target may mean. If not, reports why.
    fn loads(&mut self, binary: &Installed, target: &TargetId) -> Result<bool> {
        let mut outcomes = Vec::new();
        for gpu in completions(target) {
            let outcome = binary.load_on(&gpu, &self.loader, self.archives);
            let is_settled = gpu == *target && matches!(outcome, Outcome::Loads { .. });
            outcomes.push((gpu, outcome));
            if is_settled {
                break;
            }
        }
        let (working, failing): (Vec<_>, Vec<_>) =
            outcomes.into_iter().partition(|(_, outcome)| matches!(outcome, Outcome::Loads { .. }));
        let Some((gpu, _)) = working.iter().min_by_key(|(gpu, _)| gpu.as_str().len()) else {
            // The first outcome that got as far as an archive tells the most.
            let outcomes = failing.into_iter().map(|(_, outcome)| outcome);
            let outcome =
                outcomes.min_by_key(|outcome| matches!(outcome, Outcome::NoArchive { .. }));
            return outcome
                .map_or(Ok(()), |outcome| self.report_failure(binary, target, outcome))
                .map(|()| false);
        };
        if failing.iter().any(|(gpu, _)| gpu.features().count() == 2) {
            self.report.notes.about(
                binary.path(),
                NoteKind::Compatibility,
                format_args!("loads on {gpu}, but not on every {target}"),
            );
        }
        let mut seen = HashSet::new();
        let unstamped: Vec<&EntryId> = working
            .iter()
            .flat_map(|(_, outcome)| match outcome {
                Outcome::Loads { unstamped } => &unstamped[..],
                _ => &[],
            })
            .filter(|entry| seen.insert(*entry))
            .collect();
        if unstamped.is_empty() || target.kind() == TargetKind::Spirv {
            return Ok(true);
        }
        match self.names.disagreement(binary.path(), &unstamped) {
            Ok(None) => return Ok(true),
            Ok(Some(how)) => {
                self.report.problems.push(diagnosis::other_build(binary.path(), target, &how))
            }
            Err(error) => self.report.damaged(binary.path(), error)?,
        }
        Ok(false)
    }

    fn report_failure(
        &mut self,
        binary: &Installed,
        gpu: &TargetId,
        outcome: Outcome,
    ) -> Result<()> {
        let path = binary.path();
        let was_built = binary.stamps.is_empty()
            || binary
                .stamps
                .keys()
                .chain(binary.targets_with_keys(self.archives))
                .any(|label| hip_takes(label, gpu));
        let problem = match outcome {
            Outcome::Loads { .. } | Outcome::Reported => return Ok(()),
            Outcome::Failed(error) => Problem::damaged(path, error)?,
            Outcome::NoArchive { .. } | Outcome::MissingKeys { .. } if !was_built => {
                diagnosis::not_built(path, gpu, binary.stamps.keys().map(String::as_str))
            }
            Outcome::NoArchive { tried } => {
                Problem { tried, ..self.diagnosis.no_archive(binary, Some(gpu))? }
            }
            Outcome::MissingKeys { keys, as_built: true, .. } => {
                let problem =
                    diagnosis::partly_built(path, gpu, keys.len(), binary.binary.indices.len());
                if !self.are_gpus_named {
                    self.report.notes.about(path, NoteKind::NoCode, problem.message);
                    return Ok(());
                }
                problem
            }
            Outcome::MissingKeys { keys, tried, .. } => {
                Problem { tried, ..diagnosis::missing_keys(path, gpu, &keys) }
            }
            Outcome::OtherBuild { archive, tried } => {
                let how = format!("{} is from another build", archive.display());
                Problem { tried, ..diagnosis::other_build(path, gpu, &how) }
            }
            Outcome::NotACodeObject(EntryId { archive, key, .. }) => {
                let message = format!("{key} for {gpu} is not an AMDGPU code object");
                Problem::new(&archive, Cause::WrongCode, message, "build the archive again")
            }
        };
        self.report.problems.push(problem.on(gpu));
        Ok(())
    }
}
