//! Planning the split of one fat binary.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kpack_base::input::{Input, check_object_size};
use kpack_base::sys::{FileVersion, Readers};
use kpack_base::{Error, ErrorKind, InFile, Refusal, Result};
use kpack_binary::bundle::{self, Bundle, Payload};
use kpack_binary::{Calls, FatBinary, FileType, Rewrite};
use kpack_core::marker::encode_stamped;
use kpack_core::stamp::Stamp;
use kpack_install::key::Key;
use kpack_install::note::{NoteKind, Notes};
use kpack_install::packed::Stamps;
use kpack_install::targets::{TargetId, TargetKind};

use super::options::Settings;

/// How a split binary will find what it needs.
#[derive(Clone, Debug)]
pub struct Placement {
    pub kernel_name: String,
    pub search_paths: Vec<String>,
    /// One more search path, which is dropped if the marker is too long with it.
    pub fallback: Option<String>,
    /// The way from its folder to the shim, should it be attached.
    pub shim_path: String,
    /// Which of its calls then go there.
    pub calls: Calls,
    /// Who besides its owner may read its code.
    pub readers: Readers,
    /// What the names of its archives start with, if other binaries of its group have more readers.
    pub archive_prefix: String,
}

/// A fat binary whose split is planned. It holds no open file.
#[derive(Debug)]
pub struct PlannedBinary {
    pub path: PathBuf,
    pub len: u64,
    version: FileVersion,
    pub placement: Placement,
    pub bundles: Vec<Bundle>,
    pub rewrite: Rewrite,
    pub is_for_windows: bool,
}

/// One code object of a planned binary.
pub struct Code<'a> {
    pub key: Key<'a>,
    pub target: &'a str,
    pub bundle: &'a Bundle,
    pub payload: &'a Payload,
}

/// Refuses a bundle of which some code could not be filed under a target.
fn check_bundle(bundle: &Bundle) -> Result<()> {
    let mut seen = HashSet::new();
    for payload in &bundle.payloads {
        check_object_size(payload.size())?;
        let is_file_name = |c: char| c.is_ascii_alphanumeric() || "-_+:.".contains(c);
        let fault = match payload.target.as_deref() {
            None if payload.is_host || payload.size() == 0 => continue,
            None => "names no target, so its code would be lost",
            Some(target) if !target.chars().all(is_file_name) => "cannot name an archive",
            Some(target) if !seen.insert(target) => "repeats a target, so one would be lost",
            Some(_) => continue,
        };
        return Err(
            Refusal::WouldLoseCode.because(format!("the bundle entry {:?} {fault}", payload.id))
        );
    }
    Ok(())
}

fn is_spirv(label: &str) -> bool {
    TargetId::of_label(label).kind() == TargetKind::Spirv
}

/// Why a fat binary is better left as it is, if it is.
pub fn reason_to_stay_fat(fat: &FatBinary, bundles: &[Bundle]) -> Option<&'static str> {
    let mut labels = bundles.iter().flat_map(Bundle::code).map(|(label, _)| label).peekable();
    if !fat.has_wrappers() {
        Some("it holds a bundle that it never gives to HIP")
    } else if labels.peek().is_some() && labels.all(is_spirv) {
        Some("it holds only SPIR-V, which HIP takes only from a fat binary")
    } else {
        None
    }
}

impl PlannedBinary {
    /// Plans the split, or refuses. `None` means that it is to be copied whole, and has a note.
    pub fn plan(
        path: &Path,
        placement: Placement,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Option<Self>> {
        settings.progress.check()?;
        match Self::try_to_plan(path, placement, settings, notes) {
            Err(error) if may_pass_over(&error, settings) => {
                notes.about(
                    path,
                    NoteKind::Unchanged,
                    format_args!("copied whole, because {}", error.cause()),
                );
                Ok(None)
            }
            planned => planned,
        }
    }

    fn try_to_plan(
        path: &Path,
        placement: Placement,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Option<Self>> {
        let input = Arc::new(Input::open(path)?);
        let fat = read_fat(&input)?;
        let bundles = bundle::read_all(&input, fat.section.clone())?;
        if let Some(reason) = reason_to_stay_fat(&fat, &bundles) {
            notes.about(path, NoteKind::Unchanged, format_args!("copied whole, because {reason}"));
            return Ok(None);
        }
        bundles.iter().try_for_each(check_bundle).in_file(path)?;
        // The real stamps are known once the code has been read, and are just as long.
        let labels = bundles.iter().flat_map(Bundle::code).filter(|_| !settings.write.plain);
        let stamps = labels.map(|(label, _)| (label.to_owned(), Stamp::default())).collect();
        let rewrite = plan_rewrite(&input, &fat, &bundles, &placement, &stamps, settings)?;
        if bundles.iter().flat_map(Bundle::code).any(|(label, _)| is_spirv(label)) {
            if settings.shim.is_some() {
                let cause = "it holds SPIR-V, which HIP takes only from a fat binary";
                return Err(Refusal::Unrewritable.because(cause).in_file(path));
            }
            let loss = "HIP takes SPIR-V only from a fat binary, so GPUs that have no code of their own lose that fallback";
            notes.about(path, NoteKind::Compatibility, loss);
        }
        Ok(Some(Self {
            path: path.to_owned(),
            len: input.len(),
            version: FileVersion::of(input.metadata()),
            placement,
            bundles,
            rewrite,
            is_for_windows: kpack_binary::is_for_windows(&input)?,
        }))
    }

    /// Opens the file that was planned, and no other.
    pub fn open(&self) -> Result<Arc<Input>> {
        let input = Input::open(&self.path)?;
        if FileVersion::of(input.metadata()) != self.version {
            return Err(changed(&self.path));
        }
        Ok(Arc::new(input))
    }

    /// Puts the stamps into the marker that it will get.
    pub fn stamp(&mut self, stamps: &Stamps, settings: &Settings) -> Result<()> {
        let input = self.open()?;
        self.rewrite = plan_rewrite(
            &input,
            &*read_fat(&input)?,
            &self.bundles,
            &self.placement,
            stamps,
            settings,
        )?;
        Ok(())
    }

    /// Every code object, bundle by bundle.
    pub fn code(&self) -> impl Iterator<Item = Code<'_>> {
        self.bundles.iter().zip(0..).flat_map(move |(bundle, index)| {
            let key = Key { name: &self.placement.kernel_name, index };
            bundle.code().map(move |(target, payload)| Code { key, target, bundle, payload })
        })
    }

    /// Writes the binary without its GPU code.
    pub fn write_host(&self, output: &mut dyn Write) -> Result<()> {
        self.rewrite.write_to(&*self.open()?, output)
    }
}

/// Whether `keep_going` covers an error: one about what a file holds, and not about reading it.
pub fn may_pass_over(error: &Error, settings: &Settings) -> bool {
    let is_about_contents = matches!(
        error.kind(),
        ErrorKind::Refused | ErrorKind::InvalidFormat | ErrorKind::UnsupportedVersion
    );
    settings.keep_going && is_about_contents && error.refusal() != Some(Refusal::Busy)
}

fn read_fat(input: &Input) -> Result<Box<FatBinary>> {
    match FileType::of(input)? {
        FileType::Fat(fat) => Ok(fat),
        _ => Err(changed(input.path())),
    }
}

fn plan_rewrite(
    input: &Arc<Input>,
    fat: &FatBinary,
    bundles: &[Bundle],
    placement: &Placement,
    stamps: &Stamps,
    settings: &Settings,
) -> Result<Rewrite> {
    let Placement { kernel_name, search_paths, fallback, shim_path, .. } = placement;
    // A target that slimming took gets an empty stamp, so that the binary still knows it.
    let former =
        bundles.iter().flat_map(|bundle| &bundle.former_targets).filter(|_| !stamps.is_empty());
    let mut all = Stamps::from_iter(former.map(|target| (target.clone(), Stamp::default())));
    all.extend(stamps.clone());
    let mut stamps = Vec::from_iter(all.iter().map(|(target, &stamp)| (target, stamp)));
    let mut paths = search_paths.clone();
    paths.extend(fallback.clone().filter(|fallback| !search_paths.contains(fallback)));
    let fits = |paths: &[String], stamps: &[(&String, Stamp)]| {
        encode_stamped(kernel_name, paths, stamps).len() as u64 <= fat.marker_room()
    };
    let mut notes = Vec::new();
    if !fits(&paths, &stamps) && paths.len() > search_paths.len() {
        paths.pop();
        notes.push("second search path dropped, so that the marker fits".to_owned());
    }
    if !fits(&paths, &stamps) && !stamps.is_empty() {
        stamps.clear();
        notes.push("it has no stamps, so that the marker fits".to_owned());
    }
    let starts: Vec<_> = bundles.iter().map(|bundle| bundle.range.start).collect();
    let marker = encode_stamped(kernel_name, &paths, &stamps);
    let mut split = fat.plan_split(input, &starts, &marker, settings.drop_signature)?;
    split.notes.extend(notes);
    let Some(shim) = &settings.shim else { return Ok(split) };
    let attached =
        kpack_binary::plan_attach(&split.preview(input), shim, shim_path, placement.calls)?;
    Ok(split.then(attached))
}

fn changed(path: &Path) -> Error {
    Refusal::Busy.because("the file changed while it was being split; run again").in_file(path)
}
