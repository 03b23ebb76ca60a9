//! Steps on one binary, for scripts that pack its code themselves, as AMD's Python lets them.

use std::path::Path;
use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::sys::Readers;
use kpack_base::{Error, InFile, Refusal, Result};
use kpack_binary::{FileType, Findings, bundle};
use kpack_core::marker::{self, Marker};

use crate::change::{Action, Content, Guard, Mirror, Plan};

/// What a marker says.
#[derive(Debug)]
pub struct MarkerText {
    /// What the binary's keys start with.
    pub kernel_name: String,
    /// Where its archives are.
    pub search_paths: Vec<String>,
}

impl MarkerText {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let marker = Marker::parse(bytes)?;
        let search_paths = marker.search_paths().map(str::to_owned).collect();
        Ok(Self { kernel_name: marker.kernel_name().to_owned(), search_paths })
    }
}

/// What a file is.
#[derive(Debug)]
pub struct Facts {
    /// Whether it is an executable or shared library that holds GPU code.
    pub is_fat: bool,
    /// That of a split binary, or one that was added to a fat ELF file as a section.
    pub marker: Option<MarkerText>,
}

/// Reads a file's headers.
pub fn inspect(path: &Path) -> Result<Facts> {
    let input = Input::open(path)?;
    let (is_fat, marker) = match FileType::of(&input)? {
        FileType::Split(split) => (false, Some(split.marker_bytes)),
        FileType::Fat(fat) => (true, fat.unused_marker(&input)?.map(|unused| unused.bytes)),
        _ => (false, None),
    };
    let marker = marker.map(|bytes| MarkerText::parse(&bytes)).transpose().in_file(path)?;
    Ok(Facts { is_fat, marker })
}

/// The ID of each entry of each bundle, in the order of `unbundle`'s files.
pub fn bundle_ids(path: &Path) -> Result<Vec<String>> {
    let bundles = kpack_binary::read_bundles(&Arc::new(Input::open(path)?))?;
    Ok(bundles.into_iter().flat_map(|bundle| bundle.payloads).map(|payload| payload.id).collect())
}

/// Verifies a binary's structure, whether or not its archives are at hand.
pub fn verify(path: &Path) -> Result<Findings> {
    let findings = kpack_binary::verify(&Input::open(path)?)?;
    findings.ok_or_else(|| Error::malformed("it is neither ELF nor PE")).in_file(path)
}

/// Plans to write a fat binary with a marker in place of its GPU code, which goes nowhere.
///
/// Without `marker`, the binary must have one as a section. `output` may be `path` itself.
pub fn plan_offload(path: &Path, output: &Path, marker: Option<MarkerText>) -> Result<Plan<()>> {
    let original = Arc::new(Input::open(path)?);
    let read_fat = |input: &Input| match FileType::of(input)? {
        FileType::Fat(fat) => Ok(fat),
        _ => Err(Refusal::NothingToDo.because("it is not a fat binary").in_file(path)),
    };
    let unused = read_fat(&original)?.unused_marker(&original)?;
    let marker = match (marker, &unused) {
        (Some(marker), _) => marker::encode(&marker.kernel_name, &marker.search_paths),
        (None, Some(unused)) => unused.bytes.clone(),
        (None, None) => {
            return Err(Refusal::Inconsistent
                .because("it has no marker, and none was given")
                .in_file(path));
        }
    };
    MarkerText::parse(&marker).in_file(path)?;
    let input =
        unused.map_or(original.clone(), |unused| Arc::new(unused.retire.preview(&original)));
    let fat = read_fat(&input)?;
    let starts: Vec<_> = bundle::read_all(&input, fat.section.clone())?
        .iter()
        .map(|bundle| bundle.range.start)
        .collect();
    let rewrite = fat.plan_split(&input, &starts, &marker, false)?;

    // As in AMD's Python, the file that is given is replaced.
    let mut guard = Guard::new(true, &Default::default());
    if kpack_base::paths::real_path(path) == kpack_base::paths::real_path(output) {
        guard.changes(path, Action::Replace);
        return guard.approve(move |change| {
            change.replace(&original, |file| rewrite.write_to(&input, file))
        });
    }
    guard.reads(path);
    guard.writes(output.to_owned(), Content::Made);
    let output = output.to_owned();
    guard.approve(move |change| {
        let original = (original.path(), Readers::ALL);
        Mirror::default().write(change, original, &output, |file| rewrite.write_to(&input, file))
    })
}
