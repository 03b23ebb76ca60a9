//! Reading a Tensile database as its library does: from the index to every file that it names.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kpack_base::paths::real_path;
use kpack_base::{ErrorKind, Progress, Result, parallel, rocm};

use crate::databases::Handler;
use crate::found::Found;
use crate::hip_runtime::HipRuntime;
use crate::install::Install;
use crate::loadable::{Code, Loadable, NameHash, Table};
use crate::outcome::{Fault, Outcome};
use crate::targets::TargetId;

/// hipBLASLt's files that only some calls need, and those calls. `GPU` stands for the processor.
const OPTIONAL: [(&str, &str); 4] = [
    ("hipblasltTransform.hsaco", "hipblasLtMatrixTransform"),
    ("extop_GPU.co", "the softmax, layer norm and amax extensions"),
    ("hipblasltExtOpLibrary.dat", "the softmax, layer norm and amax extensions"),
    ("TensileLiteLibrary_lazy_Mapping.dat", "choosing a solution by its index"),
];

type Read = Result<Arc<Loadable>>;

/// Reads each file of an install's databases at most once.
#[derive(Debug)]
pub struct Examiner<'a> {
    install: &'a Install,
    hip: Option<HipRuntime>,
    threads: usize,
    progress: &'a Progress,
    /// By real path.
    files: Mutex<HashMap<PathBuf, Read>>,
    outcomes: Mutex<HashMap<(PathBuf, TargetId), Option<Outcome>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Examiner<'a> {
    /// Nothing is read until a verdict needs it.
    pub fn new(install: &'a Install, threads: usize, progress: &'a Progress) -> Self {
        let (files, outcomes) = Default::default();
        Self { install, hip: install.own_hip(), threads, progress, files, outcomes }
    }

    /// Whether a file has been read, and so is part of some verdict.
    pub fn has_read(&self, file: &Found) -> bool {
        lock(&self.files).contains_key(&file.real)
    }

    /// How the database in a folder fares. `None` if it has nothing at all for the GPU.
    pub(crate) fn outcome(
        &self,
        handler: Handler,
        folder: &Path,
        gpu: &TargetId,
    ) -> Result<Option<Outcome>> {
        let key = (folder.to_owned(), gpu.clone());
        if let Some(known) = lock(&self.outcomes).get(&key) {
            return Ok(known.clone());
        }
        let mut outcome = None;
        for gpu in [gpu.clone(), gpu.without_strict()] {
            if outcome.is_none() {
                outcome = View::new(self, folder, gpu).outcome(handler)?;
            }
        }
        lock(&self.outcomes).insert(key, outcome.clone());
        Ok(outcome)
    }

    /// Reads those of these files that are new, on all threads.
    fn read_all(&self, files: impl Iterator<Item = (PathBuf, bool)>) -> Result<()> {
        let mut new = BTreeSet::from_iter(files);
        new.retain(|(real, _)| !lock(&self.files).contains_key(real));
        let jobs = new.into_iter().map(|(real, is_table)| {
            let file = Found::at(&real);
            let weight = file.as_ref().map_or(0, Found::decoded_len);
            Ok(((real, file, is_table), weight))
        });
        parallel::map_in_order(
            self.threads,
            jobs,
            |(), (real, file, is_table)| {
                (real, file.and_then(|file| Loadable::read(&file, is_table)))
            },
            |(real, read)| {
                if let Some(error) = read.as_ref().err().filter(|error| error.is_exhaustion()) {
                    return Err(error.clone());
                }
                lock(&self.files).insert(real, read.map(Arc::new));
                self.progress.check()
            },
        )
    }
}

/// One database, as one GPU's library sees it.
struct View<'a> {
    examiner: &'a Examiner<'a>,
    /// As reports name it.
    folder: PathBuf,
    real_folder: Option<PathBuf>,
    names: BTreeSet<String>,
    gpu: TargetId,
}

/// Why a file is of no use. `Err` is for what ends the whole examination.
type Judged<T> = Result<Result<T, Fault>>;

/// Gives the value, or ends the function with the fault.
macro_rules! sound {
    ($judged:expr) => {
        match $judged? {
            Ok(value) => value,
            Err(fault) => return Ok(Err(fault)),
        }
    };
}

impl<'a> View<'a> {
    fn new(examiner: &'a Examiner<'a>, database: &Path, gpu: TargetId) -> Self {
        let (install, mut folder) = (examiner.install, database.to_owned());
        let mut real_folder = install.follow(&real_path(database));
        let own = real_folder.as_ref().and_then(|real| install.follow(&real.join(gpu.processor())));
        if own.is_some() {
            folder.push(gpu.processor());
            real_folder = own;
        }
        let files = real_folder.iter().flat_map(|real| rocm::children(real, ""));
        let names = files.filter_map(|file| Some(file.file_name()?.to_str()?.to_owned())).collect();
        Self { examiner, folder, real_folder, names, gpu }
    }

    fn outcome(&self, handler: Handler) -> Result<Option<Outcome>> {
        let processor = self.gpu.processor();
        let is_own = |name: &&String| {
            let mut labels = crate::databases::targets_in(name).into_iter();
            labels.any(|label| TargetId::of_label(&label).serves(&self.gpu))
        };
        let own = Vec::from_iter(
            self.names.iter().filter(|name| name.contains(processor)).filter(is_own),
        );
        if own.is_empty() {
            return Ok(None);
        }
        // A library tries each variant of a file until one loads, so both settings must be whole.
        let mut settings = Vec::from_iter(
            ["xnack-", "xnack+"]
                .into_iter()
                .filter(|setting| own.iter().any(|name| name.contains(setting)))
                .map(Some),
        );
        let is_narrower = settings.len() == 1 && !self.gpu.as_str().contains("xnack");
        let only_on = settings.first().copied().flatten().filter(|_| is_narrower);
        settings.extend(settings.is_empty().then_some(None));
        for setting in settings {
            if let Err(fault) = self.follow_index(setting)? {
                return Ok(Some(Outcome::Broken(fault)));
            }
        }
        let losses = self.optional_losses(handler)?;
        if !losses.is_empty() {
            return Ok(Some(Outcome::Degraded(losses)));
        }
        let only_on = only_on.map(|setting| TargetId::of_label(&format!("{}:{setting}", self.gpu)));
        Ok(Some(Outcome::Loads { only_on, entries: Vec::new() }))
    }

    fn follow_index(&self, setting: Option<&str>) -> Judged<()> {
        let processor = self.gpu.processor();
        let stems = [format!("_lazy_{processor}"), format!("_{processor}"), String::new()];
        let stems = stems.map(|stem| format!("TensileLibrary{stem}"));
        let has = |stem: &String| {
            [".dat", ".dat.zlib", ".yaml"]
                .iter()
                .any(|end| self.names.contains(&format!("{stem}{end}")))
        };
        let position = stems.iter().position(has).unwrap_or(0);
        let index = sound!(self.table(&stems[position]));
        let variants = |stem: &str, ending: &str| {
            let suffixes =
                [String::new()].into_iter().chain(setting.map(|setting| format!("-{setting}")));
            Vec::from_iter(suffixes.map(|suffix| format!("{stem}{suffix}.{ending}")))
        };
        let parts = Vec::from_iter(index.parts.iter().map(|part| {
            // Kernels in assembly and those from source have a file each.
            let code = match part.contains("fallback") {
                true => vec![variants(&format!("{part}_{processor}"), "hsaco")],
                false => vec![variants(part, "co"), variants(part, "hsaco")],
            };
            (part, code)
        }));
        let helper_names = variants(&format!("Kernels.so-000-{processor}"), "hsaco");
        let tables = parts.iter().map(|(part, _)| (format!("{part}.dat"), true));
        let code = parts.iter().flat_map(|(_, code)| code).flatten().chain(&helper_names);
        let files = tables.chain(code.map(|name| (name.clone(), false)));
        self.examiner
            .read_all(files.filter_map(|(name, is_table)| Some((self.real(&name)?, is_table))))?;

        let (helper_file, helpers) = sound!(self.code(&helper_names));
        if !helpers.has_helpers {
            return Ok(
                Err(self.fault(&helper_file, "it holds other code than the helper kernels")),
            );
        }
        for (part, code_names) in &parts {
            sound!(self.part(part, code_names));
        }
        let is_shared = position == 2;
        self.own_solutions(
            &stems[position],
            &index,
            is_shared,
            &helpers.kernels,
            &variants(&stems[1], "co"),
        )
    }

    /// `code_names` has the names that each file of its code may have.
    fn part(&self, part: &str, code_names: &[Vec<String>]) -> Judged<()> {
        let (name, table) = (format!("{part}.dat"), sound!(self.table(part)));
        if !table.parts.is_empty() {
            return Ok(Err(self.fault(&name, "it is an index, and no part of one")));
        }
        let is_there = |names: &&Vec<String>| names.iter().any(|name| self.names.contains(name));
        let (present, absent): (Vec<_>, Vec<_>) = code_names.iter().partition(is_there);
        let mut lacking = table.kernels.clone();
        let mut stranger = None;
        for names in &present {
            let (file, code) = sound!(self.code(names));
            if stranger.is_none() && code.kernels.is_disjoint(&table.kernels) {
                stranger = Some(file);
            }
            lacking.retain(|kernel| !code.kernels.contains(kernel));
        }
        match (stranger, absent.first()) {
            _ if lacking.is_empty() => Ok(Ok(())),
            (None, Some(names)) => self.code(names).map(|missing| missing.map(drop)),
            (stranger, _) => {
                let what =
                    format!("it lacks kernels that {name} names, so one of them is the wrong file");
                Ok(Err(self.fault(stranger.as_ref().unwrap_or(&present[0][0]), &what)))
            }
        }
    }

    /// The solutions that an index has itself, as one with no parts does.
    fn own_solutions(
        &self,
        stem: &str,
        index: &Table,
        is_shared: bool,
        helpers: &BTreeSet<NameHash>,
        code_names: &[String],
    ) -> Judged<()> {
        let name = format!("{stem}.dat");
        if index.parts.is_empty() && index.kernels.is_empty() {
            return Ok(Err(self.fault(&name, "it names no kernel")));
        }
        let is_served_by_helpers = match is_shared {
            true => !index.processors.contains(self.gpu.processor()),
            false => index.kernels.is_subset(helpers),
        };
        if is_served_by_helpers {
            return Ok(Ok(()));
        }
        let (code_file, code) = sound!(self.code(code_names));
        // A table for all GPUs does not say which solutions are whose.
        let agree = match is_shared {
            true => !code.has_helpers && code.kernels.is_subset(&index.kernels),
            false => index.kernels.difference(helpers).all(|kernel| code.kernels.contains(kernel)),
        };
        let what = format!("its kernels are not those that {name} names");
        Ok(if agree { Ok(()) } else { Err(self.fault(&code_file, &what)) })
    }

    /// A sentence for each file of which only some calls feel the lack.
    fn optional_losses(&self, handler: Handler) -> Result<Vec<Fault>> {
        let mut losses = Vec::new();
        for (name, calls) in OPTIONAL.into_iter().filter(|_| handler == Handler::Hipblaslt) {
            let name = name.replace("GPU", self.gpu.processor());
            // Skip a file that this release of hipBLASLt does not ship at all.
            let start = name.split('_').next().unwrap_or_default();
            if !self.names.iter().any(|other| other.starts_with(start)) {
                continue;
            }
            let fault = match name.ends_with(".dat") {
                true => self.read(&name, true)?.err(),
                false => self.code(std::slice::from_ref(&name))?.err(),
            };
            losses.extend(fault.map(|fault| Fault {
                what: format!("{}, so on {} only {calls} will not work", fault.what, self.gpu),
                ..fault
            }));
        }
        Ok(losses)
    }

    fn real(&self, name: &str) -> Option<PathBuf> {
        let path = self.real_folder.as_ref().filter(|_| self.names.contains(name))?.join(name);
        self.examiner.install.follow(&path)
    }

    fn fault(&self, name: &str, what: &str) -> Fault {
        Fault {
            file: self.folder.join(name),
            what: what.to_owned(),
            is_missing: false,
            is_certain: true,
        }
    }

    fn read(&self, name: &str, is_table: bool) -> Judged<Arc<Loadable>> {
        let Some(real) = self.real(name) else {
            let what =
                if self.names.contains(name) { "it is a link to nothing" } else { "it is missing" };
            return Ok(Err(Fault { is_missing: true, ..self.fault(name, what) }));
        };
        self.examiner.read_all([(real.clone(), is_table)].into_iter())?;
        let read = lock(&self.examiner.files)[&real].clone();
        Ok(read.map_err(|error| Fault {
            is_certain: error.kind() != ErrorKind::NotImplemented,
            ..self.fault(name, error.cause())
        }))
    }

    fn table(&self, stem: &str) -> Judged<Table> {
        let name = format!("{stem}.dat");
        let other = [".dat.zlib", ".yaml"].map(|ending| format!("{stem}{ending}"));
        if let Some(other) = other
            .iter()
            .find(|candidate| self.names.contains(*candidate) && !self.names.contains(&name))
        {
            let fault = self.fault(other, "this release does not read a table in this form");
            return Ok(Err(Fault { is_certain: false, ..fault }));
        }
        Ok(match &*sound!(self.read(&name, true)) {
            Loadable::Table(table) if table.has_library => Ok(table.clone()),
            _ => Err(self.fault(&name, "it is not a Tensile library")),
        })
    }

    /// The first of these files that loads, and its code for the GPU.
    fn code(&self, names: &[String]) -> Judged<(String, Code)> {
        let mut first_fault = None;
        for name in names.iter().filter(|name| self.names.contains(*name)) {
            match self.code_in(name)? {
                Ok(code) => return Ok(Ok((name.clone(), code))),
                Err(fault) => first_fault = first_fault.or(Some(fault)),
            }
        }
        // Report the name with an xnack setting as the missing one, if the other files have settings.
        let expected = names.iter().find(|name| {
            name.ends_with(".hsaco") && name.contains("xnack") && names[0].ends_with(".hsaco")
        });
        let missing = || Fault {
            is_missing: true,
            ..self.fault(expected.unwrap_or(&names[0]), "it is missing")
        };
        Ok(Err(first_fault.unwrap_or_else(missing)))
    }

    fn code_in(&self, name: &str) -> Judged<Code> {
        let read = sound!(self.read(name, false));
        let Loadable::Code { objects, compression } = &*read else {
            return Ok(Err(self.fault(name, "it is a link to a table")));
        };
        let setting =
            crate::databases::targets_in(name).pop().map(|label| TargetId::of_label(&label));
        let loads = |code: &&Code| {
            let wanted = [&self.gpu]
                .into_iter()
                .chain(setting.iter().filter(|target| target.features().count() > 0));
            wanted.clone().all(|gpu| {
                code.target.serves(gpu) && code.label.as_ref().is_none_or(|label| label.serves(gpu))
            })
        };
        let Some(code) = objects.iter().find(loads) else {
            let targets = crate::note::comma_separated(objects.iter().map(|code| &code.target));
            return Ok(Err(self.fault(name, &format!("its code is only for {targets}"))));
        };
        let unread = self
            .examiner
            .hip
            .as_ref()
            .and_then(|hip| hip.cannot_read(*compression, Some(code.version)));
        Ok(unread.map_or_else(|| Ok(code.clone()), |what| Err(self.fault(name, &what))))
    }
}
