//! Target IDs, such as `gfx942:sramecc+:xnack-`, and which ones serve a GPU.

use core::fmt;

use crate::limits::TARGET_FEATURES;
use crate::processor::Processor;
use crate::{Error, Result};

/// What an ISA name has in front of its target ID.
pub const TRIPLE: &str = "amdgcn-amd-amdhsa--";

/// A processor and some features. It borrows its text, and the processor need not be a known one.
///
/// ```
/// use kpack_core::target::Target;
///
/// let gpu = Target::parse("amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-")?;
/// let tried: Vec<_> = gpu.candidates().map(|target| target.to_string()).collect();
/// assert_eq!(tried, ["gfx942:sramecc+:xnack-", "gfx942:sramecc+", "gfx942:xnack-", "gfx942"]);
/// # Ok::<(), kpack_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    processor: &'a str,
    /// Features of the target that this one was derived from, separated by colons.
    features: &'a str,
    /// Which of those count: the first feature is the top bit.
    kept: u8,
}

/// The text before and after the first colon.
fn split_at_colon(text: &str) -> (&str, &str) {
    let at = text.bytes().position(|byte| byte == b':').unwrap_or(text.len());
    (text.get(..at).unwrap_or_default(), text.get(at + 1..).unwrap_or_default())
}

/// An empty feature is none, or a target would not read back as it is written.
fn each_feature(mut features: &str) -> impl Iterator<Item = &str> + Clone {
    core::iter::from_fn(move || {
        let (feature, rest) = split_at_colon(Some(features).filter(|text| !text.is_empty())?);
        features = rest;
        Some(feature)
    })
    .filter(|feature| !feature.is_empty())
}

impl<'a> Target<'a> {
    /// Parses a target ID or an ISA name. Letter case and the order of features matter.
    pub fn parse(text: &'a str) -> Result<Self> {
        let (processor, features) = split_at_colon(text.strip_prefix(TRIPLE).unwrap_or(text));
        match each_feature(features).count() {
            count @ 0..=TARGET_FEATURES => {
                Ok(Self { processor, features, kept: (0xff00_u16 >> count) as u8 })
            }
            _ => Err(Error::TooManyFeatures),
        }
    }

    /// The part before the features, such as `gfx942` or `gfx11-generic`.
    pub fn processor(&self) -> &'a str {
        self.processor
    }

    /// The features with their signs, such as `xnack-`.
    pub fn features(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let kept = self.kept;
        let numbered = each_feature(self.features).zip(0..TARGET_FEATURES);
        numbered.filter(move |&(_, at)| kept & (0x80 >> at) != 0).map(|(feature, _)| feature)
    }

    /// The generic target that covers this processor, with the same features.
    pub fn generic(&self) -> Option<Self> {
        Some(Self { processor: Processor::by_name(self.processor)?.generic()?.name(), ..*self })
    }

    /// The generic target that HIP asks for after this one. HIP has a table of its own, which
    /// lacks some GPUs that LLVM's [generic](Self::generic) targets cover.
    pub fn generic_in_hip(&self) -> Option<Self> {
        const NOT_IN_HIP: [&str; 6] =
            ["gfx1154", "gfx1170", "gfx1171", "gfx1172", "gfx1251", "gfx1310"];
        self.generic().filter(|_| !NOT_IN_HIP.contains(&self.processor))
    }

    /// The processor whose code this GPU also runs on the HIP 5.7 that Debian, Nix and Gentoo patch.
    ///
    /// ```
    /// let gpu = kpack_core::target::Target::parse("gfx1031")?;
    /// assert_eq!(gpu.sibling().map(|sibling| sibling.processor()), Some("gfx1030"));
    /// # Ok::<(), kpack_core::Error>(())
    /// ```
    pub fn sibling(&self) -> Option<Self> {
        let processor = match self.processor {
            "gfx902" | "gfx904" | "gfx906" | "gfx909" | "gfx90c" => "gfx900",
            "gfx1011" | "gfx1012" | "gfx1013" => "gfx1010",
            "gfx1031" | "gfx1032" | "gfx1033" | "gfx1034" | "gfx1035" | "gfx1036" => "gfx1030",
            _ => return None,
        };
        Some(Self { processor, ..*self })
    }

    /// The targets to try for this GPU, best first: every subset of its features, keeping the
    /// earlier ones longest. The [generic](Self::generic) target is not among them.
    pub fn candidates(&self) -> impl Iterator<Item = Self> + Clone + use<'a> {
        let whole = *self;
        core::iter::successors(Some(whole), move |previous| {
            Some(Self { kept: previous.kept.checked_sub(1)? & whole.kept, ..whole })
        })
    }

    /// How well code for `id` suits this GPU, or `None` if the GPU cannot run it. Higher is
    /// better: the order is that of the candidates, and then of the generic target's.
    ///
    /// ```
    /// let gpu = kpack_core::target::Target::parse("gfx906:xnack-")?;
    /// assert!(gpu.preference("gfx906:xnack-") > gpu.preference("gfx906"));
    /// assert!(gpu.preference("gfx906") > gpu.preference("gfx9-generic:xnack-"));
    /// assert_eq!(gpu.preference("gfx906:xnack+"), None);
    /// # Ok::<(), kpack_core::Error>(())
    /// ```
    pub fn preference(&self, id: &str) -> Option<u16> {
        let (processor, features) = split_at_colon(id);
        let is_exact = processor == self.processor;
        if !is_exact && self.generic()?.processor != processor {
            return None;
        }
        each_feature(features).try_fold(u16::from(is_exact) << 8, |preference, needed| {
            Some(preference | 0x80 >> (self.features().position(|stated| stated == needed)? & 7))
        })
    }

    /// Whether `id` spells exactly this target.
    pub fn is(&self, id: &str) -> bool {
        let (processor, features) = split_at_colon(id);
        processor == self.processor && each_feature(features).eq(self.features())
    }
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.processor)?;
        self.features().try_for_each(|feature| write!(f, ":{feature}"))
    }
}
