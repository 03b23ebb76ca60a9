//! One target, as people type it or as a file labels its code.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use kpack_base::{Error, ErrorKind, Refusal, Result};
use kpack_core::processor::Processor;
use kpack_core::target::Target;
use serde::{Serialize, Serializer};

use super::cards;
use super::family::Family;
use crate::machine::Machine;
use crate::note::comma_separated;

/// The word for the GPUs of this machine.
pub(super) const NATIVE: &str = "native";
const FEATURES: [&str; 2] = ["sramecc", "xnack"];

/// What a [`TargetId`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TargetKind {
    /// One GPU model, such as `gfx90a:xnack-`. This release need not know it.
    Gpu,
    /// Code that runs on several GPUs, such as `gfx11-generic`.
    Generic,
    /// A generation of GPUs, such as `gfx110x`.
    Family,
    /// SPIR-V, which is compiled for a GPU when it is loaded.
    Spirv,
    /// A label that is none of those.
    Other,
}

/// A target in its one spelling.
///
/// ```
/// use kpack_host::ops::{TargetId, TargetKind};
///
/// let target: TargetId = "GFX90A-xnack-".parse()?;
/// assert_eq!((target.as_str(), target.kind()), ("gfx90a:xnack-", TargetKind::Gpu));
/// # Ok::<(), kpack_host::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId {
    text: String,
    kind: TargetKind,
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// Whether a word is meant as a target, even if it is a wrong one.
pub(super) fn is_spelled_as_target(word: &str) -> bool {
    let lower = word.trim().to_ascii_lowercase();
    lower.contains("gfx") || lower.contains("spirv") || lower == NATIVE
}

fn feature_name(feature: &str) -> &str {
    feature.trim_end_matches(['+', '-'])
}

impl FromStr for TargetId {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let lower = typed.trim().to_ascii_lowercase();
        let mut text = lower.rsplit_once("amdhsa--").map_or(&*lower, |(_, id)| id).to_owned();
        for feature in FEATURES {
            text = text.replace(&format!("-{feature}"), &format!(":{feature}"));
        }
        let mut parts = text.split(':');
        let processor = parts.next().unwrap_or_default();
        let mut features: Vec<_> = parts.collect();
        features.sort_unstable();
        features.dedup();
        let is_feature = |feature: &&str| feature.strip_suffix(['+', '-']).is_some_and(is_name);
        let contradict =
            features.windows(2).any(|pair| feature_name(pair[0]) == feature_name(pair[1]));
        if !is_name(processor) || !features.iter().all(is_feature) || contradict {
            let cause =
                format!("{typed:?} is not a target; write it like gfx1100 or gfx90a:xnack-");
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        let text = [&[processor], &features[..]].concat().join(":");
        Target::parse(&text)?;
        Ok(Self { kind: kind_of(processor), text })
    }
}

fn kind_of(processor: &str) -> TargetKind {
    if Family::of_gpu(processor).is_some() {
        TargetKind::Gpu
    } else if processor.starts_with("gfx") && processor.ends_with("-generic") {
        TargetKind::Generic
    } else if Family::named(processor).is_some() {
        TargetKind::Family
    } else if processor.contains("spirv") {
        TargetKind::Spirv
    } else {
        TargetKind::Other
    }
}

impl TargetId {
    /// Reads a label from a file. One that is no target is kept as it is, and equals only itself.
    pub fn of_label(label: &str) -> Self {
        label.parse().unwrap_or_else(|_| Self { text: label.to_owned(), kind: TargetKind::Other })
    }

    /// The GPUs that HIP sees here, once each. The driver does not tell their features.
    pub(super) fn native() -> Result<Vec<Self>> {
        let machine = Machine::here().map_err(|why| {
            Refusal::NothingToDo.because(format!(
                "`native` means this machine's GPUs, but {why}; name a target such as gfx1100"
            ))
        })?;
        let gpus = BTreeSet::from_iter(machine.gpus.iter().map(|gpu| &gpu.seen_as));
        Ok(gpus.into_iter().map(|gpu| Self::of_label(gpu)).collect())
    }

    /// A target, or else the name of a product.
    pub(super) fn of_card_or_target(typed: &str) -> Result<Self> {
        let target = typed.parse::<Self>();
        if target.as_ref().is_ok_and(|target| target.kind != TargetKind::Other)
            || is_spelled_as_target(typed)
        {
            return target;
        }
        match cards::processor_of(typed)? {
            Some(processor) => processor.parse(),
            // An archive may file its objects under any label.
            None => target
                .ok()
                .filter(|_| !cards::looks_like_one(typed))
                .ok_or_else(|| cards::unknown(typed)),
        }
    }

    /// The target with a few of the products that have it, such as `gfx1103 (780M, 760M, 740M)`.
    pub fn with_cards(&self) -> String {
        match comma_separated(cards::of_processor(self.processor()).take(3)) {
            cards if cards.is_empty() => self.to_string(),
            cards => format!("{self} ({cards})"),
        }
    }

    /// Reads one target or card that a user typed. It may be `native`, if all GPUs here are alike.
    pub fn parse_typed(typed: &str) -> Result<Self> {
        if !typed.trim().eq_ignore_ascii_case(NATIVE) {
            return Self::of_card_or_target(typed);
        }
        match &Self::native()?[..] {
            [only] => Ok(only.clone()),
            several => Err(Refusal::Ambiguous
                .because(format!("`native` means {} here; name one", comma_separated(several)))),
        }
    }

    /// The target whose files this GPU takes from a database, or whose wheel it takes.
    pub fn without_strict(&self) -> Self {
        Self { text: self.text.replace("-strict", ""), kind: self.kind }
    }

    /// As bundles and archives spell it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// What it stands for.
    pub fn kind(&self) -> TargetKind {
        self.kind
    }

    /// The part before the features. `-strict` and `-generic` belong to it.
    pub fn processor(&self) -> &str {
        self.text.split(':').next().unwrap_or_default()
    }

    /// Such as `xnack-`.
    pub fn features(&self) -> impl Iterator<Item = &str> {
        self.text.split(':').skip(1)
    }

    /// The GPUs that it may mean, itself first: a real one states each feature that it has.
    pub(crate) fn completions(&self) -> Vec<Self> {
        let mut gpus = vec![self.clone()];
        for feature in FEATURES.into_iter().filter(|feature| !self.text.contains(feature)) {
            let stated =
                gpus.iter().flat_map(|gpu| ['+', '-'].map(|sign| format!("{gpu}:{feature}{sign}")));
            gpus.extend(Vec::from_iter(stated.filter_map(|gpu| gpu.parse().ok())));
        }
        gpus
    }

    /// The GPU whose code a patched HIP also gives to this one.
    pub fn sibling(&self) -> Option<Self> {
        let own = kpack_core::target::Target::parse(self.as_str()).ok()?;
        Some(Self::of_label(own.sibling()?.processor()))
    }

    /// The same with no features.
    pub fn bare(&self) -> Self {
        Self { text: self.processor().to_owned(), kind: self.kind }
    }

    /// How file and folder names spell it. Windows names cannot hold `:`, so there a target with
    /// features shares its bare processor's archive.
    pub fn in_file_name(label: &str, for_windows: bool) -> &str {
        if for_windows || cfg!(windows) { label.split(':').next().unwrap_or(label) } else { label }
    }

    fn family(&self) -> Option<Family<'_>> {
        Family::of_gpu(self.processor()).or_else(|| Family::named(self.processor()))
    }

    /// The known GPUs that it stands for, with its features.
    pub fn known_gpus(&self) -> Vec<Self> {
        let is_member = |gpu: &Processor| match self.kind {
            TargetKind::Generic => {
                gpu.generic().is_some_and(|generic| generic.name() == self.processor())
            }
            TargetKind::Family => {
                self.family().zip(Family::of_gpu(gpu.name())).is_some_and(|(a, b)| a.overlaps(b))
            }
            _ => gpu.name() == self.processor(),
        };
        let features = &self.text[self.processor().len()..];
        let members = Processor::all().filter(is_member);
        members
            .map(|gpu| Self { text: format!("{}{features}", gpu.name()), kind: TargetKind::Gpu })
            .collect()
    }

    /// Whether some GPU that `wanted` stands for could use code or a database with this label. So
    /// `gfx90a:xnack+` serves `gfx90a`, `gfx11-generic` serves `gfx1100`, and that serves `gfx110x`.
    pub fn serves(&self, wanted: &Self) -> bool {
        use TargetKind::{Family, Generic, Gpu};
        let share_a_gpu = self.processor() == wanted.processor()
            || match (self.kind, wanted.kind) {
                (Family, Gpu | Family) | (Gpu, Family) => {
                    self.family().zip(wanted.family()).is_some_and(|(a, b)| a.overlaps(b))
                }
                (Generic, Gpu | Family) => wanted.known_gpus().iter().any(|gpu| {
                    let generic = Processor::by_name(gpu.processor()).and_then(Processor::generic);
                    generic.is_some_and(|generic| generic.name() == self.processor())
                }),
                _ => false,
            };
        let contradicts = |own: &str| {
            wanted.features().any(|other| other != own && feature_name(other) == feature_name(own))
        };
        share_a_gpu && !self.features().any(contradicts)
    }

    /// The same for the files of a database, in which a strict variant reads its processor's too.
    pub(crate) fn serves_as_database(&self, wanted: &Self) -> bool {
        self.serves(wanted) || self.serves(&wanted.without_strict())
    }

    /// Whether `present` has code for this target. A family's database suits any name of the right
    /// shape, so it counts only where there is nothing else.
    pub fn has_code_in<'a>(&self, present: impl Iterator<Item = &'a Self> + Clone) -> bool {
        let is_code = |target: &Self| matches!(target.kind, TargetKind::Gpu | TargetKind::Generic);
        let only_families = !present.clone().any(is_code);
        present
            .filter(|&target| only_families || is_code(target) || target == self)
            .any(|target| target.serves(self))
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl Serialize for TargetId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::TargetKind::{Family, Generic, Gpu, Other, Spirv};
    use super::*;

    #[test]
    fn each_spelling_has_its_kind() {
        for (kind, names) in [
            (Gpu, "gfx90a gfx1100 gfx1250-strict gfx9999 gfx942:xnack-"),
            (Generic, "gfx11-generic gfx9-4-generic:sramecc+"),
            (Family, "gfx11 gfx9 gfx11xx gfx110X gfx12_0 gfx94X-dcgpu"),
            (Spirv, "amdgcnspirv"),
            (Other, "banana gfx gfxx gfx110y gfx1100:"),
        ] {
            for name in names.split(' ') {
                assert_eq!(TargetId::of_label(name).kind(), kind, "{name}");
            }
        }
    }

    #[test]
    fn what_is_no_target_is_refused() {
        for typed in ["", "1100", "gfx90a:xnack", "gfx90a:xnack+:xnack-", "gfx/1100", "gfx11é"] {
            assert_eq!(
                typed.parse::<TargetId>().unwrap_err().kind(),
                ErrorKind::InvalidArgument,
                "{typed}"
            );
        }
    }

    #[test]
    fn code_serves_the_gpus_that_can_load_it() {
        for (code, wanted, expected) in [
            ("gfx90a:xnack+", "gfx90a", true),
            ("gfx90a", "gfx90a:xnack-", true),
            ("gfx90a:xnack+", "gfx90a:xnack-", false),
            ("gfx1100", "gfx1101", false),
            ("gfx11-generic", "gfx1151", true),
            ("gfx11-generic", "gfx1200", false),
            ("gfx1100", "gfx11-generic", false),
            ("gfx110x", "gfx1103", true),
            ("gfx110x", "gfx1151", false),
            ("gfx1100", "gfx110X", true),
            ("gfx1151", "gfx110X", false),
            ("gfx11-generic", "gfx110X", true),
            ("gfx12-generic", "gfx110X", false),
            ("gfx11", "gfx115x", true),
            ("gfx942:xnack+", "gfx94X-dcgpu", true),
            ("amdgcnspirv", "gfx1100", false),
        ] {
            assert_eq!(
                TargetId::of_label(code).serves(&wanted.parse().unwrap()),
                expected,
                "{code} for {wanted}"
            );
        }
    }
}
