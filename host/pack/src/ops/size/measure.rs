//! Adding up the sections and kernels of every object.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use kpack_base::{InFile, Progress, Refusal, Result, parallel};
use kpack_core::code_object::CodeObject;
use kpack_install::note::{NoteKind, comma_separated};
use kpack_install::objects::Object;
use kpack_install::targets::Selection;
use kpack_install::{Found, Install};

use super::on_disk;
use super::report::{FileSize, Share, SizeReport, Use};
use crate::kernel_names::template_of;
use crate::kernel_sizes::FunctionSizes;
use crate::stripping::notable_share;

const INSTRUCTIONS: &str = ".text";
const HEADERS: &str = "(headers and padding)";
const NOT_COMPILED: &str = "(SPIR-V and bitcode)";
const DATABASE_FILES: &str = "(other database files)";

/// How to measure the [`size`].
#[derive(Clone, Debug, Default, clap::Args)]
#[command(mut_arg("targets", Selection::filter_flag))]
#[non_exhaustive]
pub struct SizeOptions {
    /// Only these targets. The default is all.
    #[command(flatten)]
    pub targets: Selection,
    /// Also replace files that are in the way, and that kpack did not write or someone has changed.
    #[arg(long)]
    pub force: bool,
    /// Can cancel the work.
    #[arg(skip)]
    pub progress: Progress,
}

/// Tells where the bytes go in anything that [`list`](super::super::list) takes.
///
/// ```
/// # let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../../test_assets/hip/libfat.so");
/// let report = kpack_host::ops::size(library.as_ref(), &Default::default())?;
/// assert_eq!(report.kernels[0].name, "matmul");
/// # Ok::<(), kpack_host::Error>(())
/// ```
pub fn size(path: &Path, options: &SizeOptions) -> Result<SizeReport> {
    let install = &Install::open(path, 0, &options.progress)?;
    let mut tally = Tally::default();
    let mut others = BTreeSet::new();
    let notes = install.objects(&mut |object| {
        options.progress.check()?;
        if !options.targets.includes_label(object.target) {
            others.insert(object.target.to_owned());
            return Ok(());
        }
        tally.add_object(install, object)
    })?;
    tally.add_database_files(install, &options.targets)?;
    if tally.parts.is_empty() && !others.is_empty() {
        let cause = format!(
            "there is no code for {}, only for {}",
            options.targets,
            comma_separated(others)
        );
        return Err(Refusal::NothingToDo.because(cause).in_file(path));
    }
    let portions = on_disk::portions(install, &options.progress)?;
    let mut places = on_disk::by_place(install, &portions);
    let is_wanted = |target: &Option<String>| {
        target.as_ref().map_or(options.targets.targets().is_empty(), |label| {
            options.targets.includes_label(label)
        })
    };
    places.retain(|(_, _, target), _| is_wanted(target));
    let on_disk = on_disk::sum(&portions);
    let mut report =
        SizeReport { notes, on_disk, input: path.to_owned(), ..tally.into_report(path, places)? };
    note_debug_sections(path, &mut report);
    Ok(report)
}

fn note_debug_sections(path: &Path, report: &mut SizeReport) {
    let debug =
        report.sections.iter().filter(|section| kpack_binary::is_debug_section(&section.name));
    let bytes = debug.fold(0, |sum, section| section.bytes.saturating_add(sum));
    if let Some(share) = notable_share(bytes, report.code_bytes) {
        let note = format_args!(
            "debug sections are {}, or {share}% of the GPU code; --strip-debug removes them",
            kpack_base::text::size(bytes)
        );
        report.notes.add(path, NoteKind::Hint, note);
    }
}

#[derive(Clone, Copy, Default)]
struct Sum {
    bytes: u64,
    count: u64,
}

impl Sum {
    fn add(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.count += other.count;
    }

    fn one(bytes: u64) -> Self {
        Self { bytes, count: 1 }
    }
}

/// What one file has for one target.
#[derive(Default)]
struct Part {
    whole: Sum,
    sections: BTreeMap<String, Sum>,
    /// Each function's number among the symbols, and its size.
    functions: Vec<(usize, u64)>,
}

#[derive(Default)]
struct Tally {
    /// By file or database, and by target.
    parts: BTreeMap<(PathBuf, String), Part>,
    /// The size on disk of each of those.
    on_disk: HashMap<PathBuf, u64>,
    counted: HashSet<PathBuf>,
    /// Each function's name, numbered. Every target has the same ones, so each is demangled once.
    symbols: HashMap<String, usize>,
}

impl Tally {
    /// `found` is the file, if it is in the install. A database's files count as one, its folder.
    fn part(
        &mut self,
        install: &Install,
        file: &Path,
        found: Option<&Found>,
        target: &str,
    ) -> Result<&mut Part> {
        let database = found.and_then(|found| found.database.as_ref());
        let home = database.map_or(file.to_owned(), |database| install.name_of(&database.folder));
        if self.counted.insert(file.to_owned()) {
            let len =
                found.map_or_else(|| file.metadata().map(|file| file.len()), |found| Ok(found.len));
            *self.on_disk.entry(home.clone()).or_default() += len.in_file(file)?;
        }
        Ok(self.parts.entry((home, target.to_owned())).or_default())
    }

    fn add_object(&mut self, install: &Install, object: Object<'_>) -> Result<()> {
        let bytes = (object.read)()?;
        let mut functions = Vec::new();
        if let Ok(code) = CodeObject::parse(&bytes) {
            let sizes = FunctionSizes::new(&code);
            for symbol in code.symbols().flatten().filter(|symbol| symbol.is_function) {
                let next = self.symbols.len();
                let known = self.symbols.get(symbol.name).copied();
                let number = known
                    .unwrap_or_else(|| *self.symbols.entry(symbol.name.to_owned()).or_insert(next));
                functions.push((number, sizes.of(&symbol).min(object.size)));
            }
        }
        functions.retain(|&(_, size)| size > 0);
        let mut sections = kpack_binary::code_object_sections(&bytes).unwrap_or_default();
        let rest = object.size.saturating_sub(sections.iter().map(|&(_, size)| size).sum());
        sections.push((if sections.is_empty() { NOT_COMPILED } else { HEADERS }, rest));
        let part = self.part(install, object.file, object.found, object.target)?;
        part.whole.add(Sum::one(object.size));
        part.functions.extend(functions);
        for (name, size) in sections {
            part.sections.entry(name.to_owned()).or_default().add(Sum::one(size));
        }
        Ok(())
    }

    /// Tables and compressed images are for one GPU too, though they are no code objects.
    fn add_database_files(&mut self, install: &Install, targets: &Selection) -> Result<()> {
        for found in install.files.iter().filter(|found| found.is_file()) {
            let file = install.name_of(&found.path());
            if let Some(database) = &found.database
                && !self.counted.contains(&file)
                && targets.includes(&database.target)
            {
                let size = Sum::one(found.decoded_len());
                let part = self.part(install, &file, Some(found), database.target.as_str())?;
                part.whole.add(size);
                part.sections.entry(DATABASE_FILES.to_owned()).or_default().add(size);
            }
        }
        Ok(())
    }

    /// The template of each symbol, by its number.
    fn templates(&self) -> Result<Vec<String>> {
        let mut names = vec![""; self.symbols.len()];
        self.symbols.iter().for_each(|(name, &number)| names[number] = name);
        let mut templates = Vec::new();
        parallel::map_in_order(
            0,
            names.chunks(256).map(|chunk| Ok((chunk, 1 << 20))),
            |(), chunk| Vec::from_iter(chunk.iter().map(|name| template_of(name))),
            |chunk| {
                templates.extend(chunk);
                Ok::<_, kpack_base::Error>(())
            },
        )?;
        Ok(templates)
    }

    /// `places` has the bytes on disk, which are shared out among sections and kernels by their sizes.
    fn into_report(
        self,
        root: &Path,
        mut places: BTreeMap<(Use, PathBuf, Option<String>), u64>,
    ) -> Result<SizeReport> {
        let templates = self.templates()?;
        let mut report = SizeReport::default();
        let mut files = BTreeMap::<_, u64>::new();
        let [mut targets, mut sections, mut kernels] =
            [(); 3].map(|()| HashMap::<&str, Sum>::new());
        for ((file, target), part) in &self.parts {
            *files.entry(file).or_default() += part.whole.bytes;
            targets.entry(target).or_default().add(part.whole);
            let mut own_kernels = HashMap::<&str, Sum>::new();
            for &(number, size) in &part.functions {
                own_kernels.entry(&templates[number]).or_default().add(Sum::one(size));
            }
            let mut take = |kind| {
                places
                    .remove(&(kind, file.clone(), Some(target.clone())))
                    .map(|bytes| (kind, bytes))
            };
            // A split binary that is named alone has its archives outside.
            let outside = || (!file.starts_with(root)).then(|| (Use::GpuCode, self.on_disk[file]));
            let (kind, stored) = take(Use::GpuCode)
                .or_else(|| take(Use::Database))
                .or_else(outside)
                .unwrap_or((Use::Equal, 0));
            let mut left = stored;
            let name = name_in(root, file);
            let mut draw = |frames: &[&str], decoded: u64| {
                let share =
                    u128::from(stored) * u128::from(decoded) / u128::from(part.whole.bytes.max(1));
                let share = left.min(share as u64);
                left -= share;
                let stack = [&[&*name, target], frames].concat().into_iter().map(str::to_owned);
                *report.stacks.entry((kind, stack.collect())).or_default() += share;
            };
            let mut in_kernels = 0_u64;
            for (kernel, sum) in own_kernels {
                kernels.entry(kernel).or_default().add(sum);
                in_kernels = in_kernels.saturating_add(sum.bytes);
                draw(&[INSTRUCTIONS, kernel], sum.bytes);
            }
            for (section, &sum) in &part.sections {
                sections.entry(section).or_default().add(sum);
                let own =
                    sum.bytes.saturating_sub(if section == INSTRUCTIONS { in_kernels } else { 0 });
                draw(&[section], own);
            }
            draw(&[], part.whole.bytes);
        }
        for ((kind, place, target), bytes) in places {
            let stack = [name_in(root, &place)].into_iter().chain(target);
            *report.stacks.entry((kind, stack.collect())).or_default() += bytes;
        }
        report.code_bytes = files.values().sum();
        report.files = files
            .into_iter()
            .map(|(path, code_bytes)| FileSize {
                path: path.clone(),
                bytes: self.on_disk[path],
                code_bytes,
            })
            .collect();
        report.files.sort_by_key(|file| Reverse(file.bytes));
        [report.targets, report.sections, report.kernels] =
            [targets, sections, kernels].map(largest_first);
        Ok(report)
    }
}

fn name_in(root: &Path, file: &Path) -> String {
    let inside = file.strip_prefix(root).ok().filter(|name| !name.as_os_str().is_empty());
    inside.or(file.file_name().map(Path::new)).unwrap_or(file).to_string_lossy().into_owned()
}

fn largest_first(sums: HashMap<&str, Sum>) -> Vec<Share> {
    let mut shares: Vec<_> = sums
        .into_iter()
        .map(|(name, Sum { bytes, count })| Share { name: name.to_owned(), bytes, count })
        .collect();
    shares.sort_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.name.cmp(&b.name)));
    shares
}
