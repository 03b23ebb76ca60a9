//! Whether a component runs on a GPU, now or after it has lost some code.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::input::Input;
use kpack_base::paths::real_path;
use kpack_base::{ErrorKind, Result};
use kpack_binary::Linkage;
use kpack_binary::bundle::Bundle;
use kpack_core::target::Target;

use crate::component::{Collection, Component, Files, Part};
use crate::databases::Handler;
use crate::examiner::Examiner;
use crate::found::{Found, Kind};
use crate::hip_runtime::HipRuntime;
use crate::install::Install;
use crate::machine::{Machine, Override};
use crate::outcome::{EntryId, Outcome};
use crate::packed::Packed;
use crate::targets::{TargetId, TargetKind};

/// What a plan takes from an install. Files are known by their real paths.
#[derive(Debug, Default)]
pub struct Losses {
    /// The labels whose code each file loses.
    pub code: HashMap<PathBuf, BTreeSet<String>>,
    /// For an archive, the [owners](crate::owner_of) that keep all their code in it all the same.
    pub spared: HashMap<PathBuf, HashSet<String>>,
    /// The fat binaries that get the shim, with which one GPU's lack of code stops no other.
    pub packed: HashSet<PathBuf>,
    /// The files that go whole, because no program that matters reaches them. `code` has them too.
    pub unreached: HashSet<PathBuf>,
}

impl Losses {
    /// Whether a file keeps its code with this label.
    pub fn leaves(&self, file: &Path, label: &str) -> bool {
        self.code.get(file).is_none_or(|lost| !lost.contains(label))
    }

    /// Whether an archive keeps one owner's code with this label.
    pub fn leaves_entry(&self, archive: &Path, owner: &str, label: &str) -> bool {
        self.leaves(archive, label)
            || self.spared.get(archive).is_some_and(|names| names.contains(owner))
    }
}

/// How a component fares on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every part has code for it.
    Runs,
    /// Every part has code for it only under this override.
    RunsWithOverride(Override),
    /// It depends on something that was not examined.
    NotExamined,
    /// Some part has no code for it.
    Fails,
}

/// A verdict, and what it rests on.
#[derive(Debug)]
pub struct Judgement {
    /// The verdict.
    pub verdict: Verdict,
    /// How each part fares with no override.
    pub outcomes: Vec<Outcome>,
    /// Whether some part that does not work has more of its code under an override.
    pub is_helped_by_override: bool,
}

impl Judgement {
    /// The position of the first part that has less than it had in `before`.
    pub fn worse_than(&self, before: &Self) -> Option<usize> {
        let mut pairs = self.outcomes.iter().zip(&before.outcomes);
        pairs.position(|(now, then)| now.shortfall() > then.shortfall())
    }

    /// Why the component does not run on the GPU with no override, if that is known to be so.
    pub fn reason(&self, component: &Component<'_>, gpu: &TargetId) -> Option<String> {
        let mut parts = component.parts.iter().zip(&self.outcomes);
        parts
            .find(|(_, outcome)| outcome.fails())
            .map(|(part, outcome)| outcome.describe(part, gpu))
    }
}

/// Judges the components of an install on the GPUs of a machine.
#[derive(Clone, Copy, Debug)]
pub struct Judge<'a> {
    /// The install.
    pub install: &'a Install,
    /// The other GPUs that HIP sees.
    pub machine: &'a Machine,
    /// What the install is taken to have lost.
    pub losses: &'a Losses,
    /// Reads the files of databases. Without it they go by their names.
    pub examiner: Option<&'a Examiner<'a>>,
}

impl Judge<'_> {
    /// The verdict for a component on one GPU. An error means that memory or descriptors ran out.
    pub fn judge(&self, component: &Component<'_>, gpu: &TargetId) -> Result<Judgement> {
        let outcomes = self.outcomes(component, gpu)?;
        let mut verdict = if outcomes.iter().all(Outcome::works) {
            Verdict::Runs
        } else if outcomes.iter().any(Outcome::fails) {
            Verdict::Fails
        } else {
            Verdict::NotExamined
        };
        let mut is_helped_by_override = false;
        for setting in Override::all_for(gpu.processor()) {
            if matches!(verdict, Verdict::Runs | Verdict::RunsWithOverride(_)) {
                break;
            }
            let others = self.outcomes(component, &TargetId::of_label(setting.loads))?;
            let mut pairs = others.iter().zip(&outcomes);
            is_helped_by_override |=
                pairs.any(|(other, own)| !own.works() && other.shortfall() < own.shortfall());
            if others.iter().all(Outcome::works) {
                verdict = Verdict::RunsWithOverride(setting);
            }
        }
        Ok(Judgement { verdict, outcomes, is_helped_by_override })
    }

    /// As [`Judge::outcomes`], but a library that its users do without may lack the GPU. A plan must not go by
    /// this, since that library may still run under an override.
    pub fn outcomes_in_use(
        &self,
        component: &Component<'_>,
        gpu: &TargetId,
    ) -> Result<Vec<Outcome>> {
        let mut outcomes = self.outcomes(component, gpu)?;
        for outcome in outcomes.iter_mut().filter(|outcome| matches!(outcome, Outcome::NotBuilt(_)))
        {
            if component.is_optional() {
                *outcome = Outcome::Optional;
            }
        }
        Ok(outcomes)
    }

    /// How each part fares with no override.
    ///
    /// A patched HIP gives a GPU its sibling's code, and the libraries there its sibling's database.
    pub fn outcomes(&self, component: &Component<'_>, gpu: &TargetId) -> Result<Vec<Outcome>> {
        let own = self.own_outcomes(component, gpu)?;
        let Some(sibling) = gpu.sibling().filter(|_| self.machine.loads_siblings) else {
            return Ok(own);
        };
        let pairs = own.into_iter().zip(self.own_outcomes(component, &sibling)?);
        Ok(pairs
            .map(|(own, its)| if its.shortfall() < own.shortfall() { its } else { own })
            .collect())
    }

    fn own_outcomes(&self, component: &Component<'_>, gpu: &TargetId) -> Result<Vec<Outcome>> {
        let outcome = |part: &Part<'_>| match part {
            Part::Fat(file) => self.of_bundles(file, gpu),
            Part::Split(file) => self.of_archives(self.install.packed(file)?, gpu),
            Part::Files(files) => self.of_files(files, gpu),
        };
        let outcomes = component.parts.iter().map(|part| match outcome(part) {
            Err(error) if error.is_exhaustion() || error.kind() == ErrorKind::Cancelled => {
                Err(error)
            }
            Err(error) => Ok(Outcome::Unreadable(error)),
            outcome => outcome,
        });
        outcomes.collect()
    }

    fn of_bundles(&self, file: &Found, gpu: &TargetId) -> Result<Outcome> {
        let mut labels = BTreeSet::from_iter(file.targets()?.keys().cloned());
        labels.retain(|label| self.losses.leaves(&file.real, label));
        let labels_where = |test: &dyn Fn(&TargetId) -> bool| {
            Vec::from_iter(labels.iter().filter(|label| test(&TargetId::of_label(label))))
        };
        let has_any = |bundle: &Bundle, labels: &[&String]| {
            bundle.code().any(|(label, _)| labels.iter().any(|wanted| *wanted == label))
        };
        let bundles = file.bundles()?;
        let own = labels_where(&|label| hip_takes(label, gpu));
        let with_code = bundles.iter().filter(|bundle| bundle.code().next().is_some());
        let (served, lacking): (Vec<_>, Vec<_>) =
            with_code.partition(|bundle| has_any(bundle, &own));
        for neighbour in self.neighbours(file, gpu)? {
            let its = labels_where(&|label| hip_takes(label, &TargetId::of_label(neighbour)));
            let stopped = served.iter().filter(|bundle| !has_any(bundle, &its)).count();
            if stopped > 0 {
                let neighbour = neighbour.to_owned();
                return Ok(Outcome::StoppedBy { neighbour, lacking: lacking.len() + stopped });
            }
        }
        let spirv = labels_where(&|label| label.kind() == TargetKind::Spirv);
        let mut former = bundles.iter().flat_map(|bundle| &bundle.former_targets);
        Ok(match &own[..] {
            [only] if lacking.is_empty() => {
                let only = TargetId::of_label(only);
                let is_narrower = only.features().count() > gpu.features().count();
                Outcome::Loads { only_on: is_narrower.then_some(only), entries: Vec::new() }
            }
            _ if lacking.is_empty() => Outcome::LOADS,
            _ if lacking.iter().all(|bundle| has_any(bundle, &spirv)) => {
                Outcome::NeedsSpirv(lacking.len())
            }
            [] if former.any(|label| hip_takes(&TargetId::of_label(label), gpu)) => {
                Outcome::Slimmed(labels)
            }
            [] => Outcome::NotBuilt(labels),
            _ => Outcome::PartlyBuilt { lacking: lacking.len(), bundles: bundles.len() },
        })
    }

    /// Only a binary registers its bundles for all GPUs at once, and it names the HIP that it needs.
    fn neighbours(&self, file: &Found, gpu: &TargetId) -> Result<Vec<&str>> {
        let registers_itself = file.kind == Kind::Fat && !self.losses.packed.contains(&file.real);
        if !registers_itself || self.machine.neighbours(gpu.processor(), None).is_empty() {
            return Ok(Vec::new());
        }
        let linkage = Linkage::read(&Input::open(&file.path())?)?;
        let major = linkage.and_then(|linkage| linkage.needed().find_map(HipRuntime::major_of));
        Ok(self.machine.neighbours(gpu.processor(), major))
    }

    fn of_files(&self, files: &Files<'_>, gpu: &TargetId) -> Result<Outcome> {
        if let (Some(examiner), Collection::Database(handler)) = (self.examiner, files.collection)
            && let Some(variable) = handler.path_variable()
        {
            let elsewhere = self.install.variable(variable).map(PathBuf::from);
            match examiner.outcome(handler, elsewhere.as_ref().unwrap_or(&files.path), gpu)? {
                Some(outcome) => return Ok(outcome),
                None if elsewhere.is_some() => return Ok(Outcome::NotBuilt(BTreeSet::new())),
                None => {}
            }
        }
        // `slim` does not change that folder, so it cannot make the verdict worse.
        if self.examiner.is_none() && files.is_elsewhere() {
            return Ok(Outcome::Loads { only_on: None, entries: Vec::new() });
        }
        let mut labels = BTreeSet::new();
        let mut damage = None;
        let leads_to_a_loss = |link: &Found| {
            let end = self.install.end_of(link).and_then(|end| self.install.find(end));
            let mut files =
                end.into_iter().flat_map(|end| [end].into_iter().chain(self.install.inside(end)));
            files.any(|file| file.database.is_some() && self.losses.code.contains_key(&file.real))
        };
        for file in files.files.iter().filter(|file| !leads_to_a_loss(file)) {
            match file.targets() {
                Ok(own) => {
                    labels.extend(own.keys().filter(|label| self.losses.leaves(&file.real, label)))
                }
                Err(error) => damage = Some(error),
            }
        }
        let serves = |label: &&String| match files.collection {
            Collection::Database(_) => TargetId::of_label(label).serves_as_database(gpu),
            Collection::Loose => TargetId::of_label(label).serves(gpu),
            Collection::Archives => hip_takes(&TargetId::of_label(label), gpu),
        };
        match damage {
            _ if labels.iter().any(serves) => Ok(Outcome::LOADS),
            Some(error) => Err(error),
            None if matches!(
                files.collection,
                Collection::Database(Handler::Miopen | Handler::Rocfft)
            ) =>
            {
                Ok(Outcome::Compiles)
            }
            None => Ok(Outcome::NotBuilt(labels.into_iter().cloned().collect())),
        }
    }

    /// A target that leaves a feature open loads if it does with some setting of that feature.
    fn of_archives(&self, binary: &Packed, target: &TargetId) -> Result<Outcome> {
        let mut built_for = self.install.installed_targets(binary);
        built_for.extend(binary.stamps.keys().cloned());
        if !binary.stamps.is_empty()
            && !built_for.iter().any(|label| hip_takes(&TargetId::of_label(label), target))
        {
            return Ok(Outcome::NotBuilt(binary.stamps.keys().cloned().collect()));
        }
        let mut entries = Vec::new();
        let mut working = Vec::new();
        let mut failures = Vec::new();
        let mut fails_on_a_real_gpu = false;
        for gpu in target.completions() {
            match self.resolve(binary, &gpu)? {
                outcome @ Outcome::Loads { .. } if gpu == *target => return Ok(outcome),
                Outcome::Loads { entries: own, .. } => {
                    entries.extend(own);
                    working.push(gpu);
                }
                failure => {
                    fails_on_a_real_gpu |= gpu.features().count() == 2;
                    failures.push(failure);
                }
            }
        }
        if let Some(gpu) = working.into_iter().min_by_key(|gpu| gpu.as_str().len()) {
            return Ok(Outcome::Loads { only_on: fails_on_a_real_gpu.then_some(gpu), entries });
        }
        // Report the first failure that opened an archive, as it is the most specific.
        let failure =
            failures.into_iter().min_by_key(|outcome| matches!(outcome, Outcome::NoArchive(_)));
        Ok(failure.unwrap_or(Outcome::NoArchive(Vec::new())))
    }

    /// Asks the loader for every wrapper, as HIP would.
    fn resolve(&self, binary: &Packed, gpu: &TargetId) -> Result<Outcome> {
        let generic = generic_in_hip(gpu);
        let asked = Vec::from_iter([gpu.as_str()].into_iter().chain(generic.as_deref()));
        let resolution =
            self.install.loader.resolve(&binary.binary.marker_bytes, &binary.loaded_as, &asked)?;
        let name = &binary.kernel_name;
        let mut steps =
            Vec::from_iter(resolution.steps.iter().map(|step| (step, real_path(&step.path))));
        steps.retain(|(step, archive)| self.losses.leaves_entry(archive, name, &step.target));
        let indices = BTreeSet::from_iter(&binary.binary.indices);
        let mut keys = Vec::new();
        let mut entries = Vec::new();
        for key in indices.iter().map(|&&index| binary.key(index)) {
            match steps
                .iter()
                .find(|(step, _)| step.catalog.index.find(&key, &step.target).is_some())
            {
                Some((step, archive)) => {
                    let target = step.target.clone();
                    let is_stamped = binary.stamps.contains_key(&target)
                        && step.catalog.index.stamp(name, &target).is_some();
                    entries.push((EntryId { archive: archive.clone(), key, target }, is_stamped));
                }
                None => keys.push(key),
            }
        }
        if keys.is_empty() {
            return Ok(Outcome::Loads { only_on: None, entries });
        }
        let mut stamped =
            steps.iter().filter(|(step, _)| binary.stamps.contains_key(&step.target)).peekable();
        let is_as_built = stamped.peek().is_some()
            && stamped.all(|(step, _)| binary.is_all_in(&step.catalog.index, &step.target));
        let tried = resolution.tried.clone();
        Ok(match resolution.other_builds.first() {
            Some(archive) => Outcome::OtherBuild { archive: archive.clone(), tried },
            None if steps.is_empty() => Outcome::NoArchive(tried),
            None if is_as_built => {
                Outcome::PartlyBuilt { lacking: keys.len(), bundles: binary.binary.indices.len() }
            }
            None => Outcome::MissingKeys { keys, tried },
        })
    }
}

fn generic_in_hip(gpu: &TargetId) -> Option<String> {
    Some(Target::parse(gpu.as_str()).ok()?.generic_in_hip()?.to_string())
}

/// Whether HIP gives code with this label to some GPU that `gpu` may mean.
fn hip_takes(label: &TargetId, gpu: &TargetId) -> bool {
    label.serves(gpu) && (label.processor() == gpu.processor() || generic_in_hip(gpu).is_some())
}
