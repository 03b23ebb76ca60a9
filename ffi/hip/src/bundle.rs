//! Building the ordinary bundle that HIP gets for one module.
//!
//! HIP 5 aborts if a GPU has no entry, and HIP 6 then fails on every GPU. So a GPU without code
//! gets an entry too, whose object the runtime refuses to load there. Where there is code for its
//! sibling, that is the object, and a runtime that is patched to take it does.

use std::collections::{BTreeMap, BTreeSet};

use kpack_base::input::reserve;
use kpack_base::{Error, ErrorKind, Result};
use kpack_core::bundle::{self, HIP_ID_PREFIX};
use kpack_core::code_object::{self, CodeObject};
use kpack_core::processor::Processor;
use kpack_core::target::Target;
use kpack_load::loader::{Chosen, Loaded};

use crate::gpus::{self, Gpus};

/// HIP reads this much of a bundle as its table of entries, whatever the table's size.
const TABLE_BYTES: usize = 4096;
const OBJECT_ALIGNMENT: usize = 256;
/// See `no_code.cl`.
const NO_CODE: &[u8] = include_bytes!("no_code.hsaco");

#[derive(Debug)]
pub(crate) struct Bundle {
    pub bytes: Vec<u8>,
    /// Each GPU that has no code in it, and why.
    pub missing: Vec<(String, Error)>,
    pub has_code: bool,
    /// The processors that it was made for, if HIP had yet to choose its GPUs.
    pub guessed: Option<BTreeSet<String>>,
}

/// What was found for each GPU.
#[derive(Default)]
struct Choices<'a> {
    objects: Vec<Loaded>,
    /// A GPU's object is given by its position in `objects`.
    gpus: Vec<(Target<'a>, Option<usize>)>,
    missing: Vec<(String, Error)>,
}

impl Bundle {
    /// `load` gives the module's code for the first of some targets that has any, unless that is
    /// among the objects that it is shown.
    pub fn build(gpus: &Gpus, load: impl Fn(&[&str], &[Loaded]) -> Result<Chosen>) -> Self {
        let mut choices = Choices::default();
        for gpu in gpus.targets.iter().filter_map(|target| Target::parse(target).ok()) {
            let choice = choices.choose(&gpu, &load);
            choices.gpus.push((gpu, choice));
        }
        let bytes = choices.encode(gpus.are_guessed).unwrap_or_else(|error| {
            choices.objects.clear();
            choices.missing.clear();
            for (gpu, choice) in &mut choices.gpus {
                *choice = None;
                choices.missing.push((gpu.processor().to_owned(), error.clone()));
            }
            choices.encode(gpus.are_guessed).expect("there is memory for two pages")
        });
        let processors = choices.gpus.iter().map(|(gpu, _)| gpu.processor().to_owned());
        let guessed = gpus.are_guessed.then(|| processors.collect());
        Self { bytes, has_code: !choices.objects.is_empty(), missing: choices.missing, guessed }
    }
}

type Load<'a> = &'a dyn Fn(&[&str], &[Loaded]) -> Result<Chosen>;

impl Choices<'_> {
    fn choose(&mut self, gpu: &Target<'_>, load: Load<'_>) -> Option<usize> {
        let sibling = gpu.sibling();
        let generic =
            gpu.generic_in_hip().filter(|_| sibling.is_none() || !gpus::prefers_siblings());
        let error = match self.find(gpu, generic, load) {
            Ok(position) => return Some(position),
            Err(error) => error,
        };
        self.missing.push((gpu.processor().to_owned(), error));
        self.find(&sibling?, None, load).ok()
    }

    fn find(
        &mut self,
        gpu: &Target<'_>,
        generic: Option<Target<'_>>,
        load: Load<'_>,
    ) -> Result<usize> {
        let wanted =
            Vec::from_iter([*gpu].into_iter().chain(generic).map(|target| target.to_string()));
        match load(&Vec::from_iter(wanted.iter().map(String::as_str)), &self.objects)? {
            Chosen::Held(position) => {
                check_runs_on(&self.objects[position], gpu).map(|()| position)
            }
            Chosen::New(object) => {
                check_runs_on(&object, gpu)?;
                self.objects.push(object);
                Ok(self.objects.len() - 1)
            }
        }
    }

    /// The entry for a GPU: its processor, and the features that decide between that processor's
    /// objects. So no two entries suit one GPU, and HIP's own preferences do not matter.
    fn entry_name(&self, gpu: &Target<'_>) -> String {
        let feature_name = |feature: &str| feature.trim_end_matches(['+', '-']).to_owned();
        let siblings = self.gpus.iter().filter(|(other, _)| other.processor() == gpu.processor());
        let objects = siblings.filter_map(|(_, choice)| self.objects.get((*choice)?));
        let labels = objects.filter_map(|object| Target::parse(&object.target).ok());
        let deciding: BTreeSet<_> =
            labels.flat_map(|label| label.features()).map(feature_name).collect();
        let features = gpu.features().filter(|feature| deciding.contains(&feature_name(feature)));
        [gpu.processor()].into_iter().chain(features).collect::<Vec<_>>().join(":")
    }

    /// Each entry's name, and its object if it has one.
    fn entries(&self, gpus_are_guessed: bool) -> Vec<(String, Option<usize>)> {
        let mut entries = BTreeMap::<String, Option<usize>>::new();
        for (gpu, choice) in &self.gpus {
            let object = entries.entry(self.entry_name(gpu)).or_default();
            *object = object.or(*choice);
        }
        let mut entries = Vec::from_iter(entries);
        if gpus_are_guessed {
            // HIP may yet find another GPU, as when an override is set later.
            let is_listed = |name: &str| self.gpus.iter().any(|(gpu, _)| gpu.processor() == name);
            let others =
                Processor::all().filter(|other| !other.is_generic() && !is_listed(other.name()));
            entries.extend(others.map(|other| (other.name().to_owned(), None)));
        }
        entries
    }

    fn encode(&self, gpus_are_guessed: bool) -> Result<Vec<u8>> {
        let mut objects: Vec<&[u8]> = self.objects.iter().map(|object| &*object.bytes).collect();
        if objects.is_empty() {
            objects.push(NO_CODE);
        }
        let mut ranges = Vec::new();
        let mut end = TABLE_BYTES;
        for object in &objects {
            ranges.push(end as u64..(end + object.len()) as u64);
            end = (end + object.len()).next_multiple_of(OBJECT_ALIGNMENT);
        }
        // A GPU with no code gets the first object, whose own header says that it is for another.
        let entries = self.entries(gpus_are_guessed).into_iter();
        let entries = entries.map(|(name, object)| {
            (format!("{HIP_ID_PREFIX}{name}"), ranges[object.unwrap_or(0)].clone())
        });
        let mut entries = Vec::from_iter(entries);
        while bundle::encode_table(&entries).len() > TABLE_BYTES {
            entries.pop();
        }
        // comgr takes the end of the last entry for the end of the bundle.
        let furthest = (0..entries.len()).max_by_key(|&position| entries[position].1.end);
        let last = furthest.map(|position| entries.remove(position));
        entries.extend(last);
        let mut bytes = bundle::encode_table(&entries);
        reserve(&mut bytes, end as u64)?;
        kpack_base::sys::prefault(&mut bytes);
        for (object, range) in objects.iter().zip(ranges) {
            bytes.resize(range.start as usize, 0);
            bytes.extend_from_slice(object);
        }
        Ok(bytes)
    }
}

/// HIP takes an entry's word for what it is, and trusts its headers.
fn check_runs_on(object: &Loaded, gpu: &Target<'_>) -> Result<()> {
    let cause = match CodeObject::parse(&object.bytes).map(|code| code.identity()) {
        Ok(identity) if identity.processor().is_none() || identity.runs_on(gpu) => return Ok(()),
        // The runtime may know a version or a processor that this release does not.
        Err(code_object::Error::UnsupportedVersion(_)) => return Ok(()),
        Ok(identity) => format!("its code is for {identity}"),
        Err(error) => error.to_string(),
    };
    let cause = format!("cannot load {} for {}: {cause}", object.key, object.target);
    Err(Error::new(ErrorKind::InvalidFormat, cause).in_file(&object.archive))
}
