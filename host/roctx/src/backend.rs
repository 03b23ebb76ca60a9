//! What a search has found to send ranges to.

use std::fmt;

use super::library::RoctxLibrary;
use super::recorder::Recorder;
use super::stats::Counters;
use super::trail::Trail;

/// Where ranges go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tier {
    /// An installed roctx library, or a shim that was shipped for this tag.
    Prebuilt,
    /// A shim that CMake built on this machine, now or earlier.
    Jit,
    /// A recorder in this process, which no profiler sees.
    Fallback,
}

impl Tier {
    /// Whether ranges reach a roctx library.
    pub fn is_native(self) -> bool {
        self != Self::Fallback
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Prebuilt => "prebuilt",
            Self::Jit => "jit",
            Self::Fallback => "fallback",
        })
    }
}

/// What the clones of a `Roctx` and its open scopes share.
#[derive(Debug)]
pub(super) struct Backend {
    pub tier: Tier,
    pub trail: Trail,
    /// The fallback has none, and uses the recorder.
    pub library: Option<RoctxLibrary>,
    pub recorder: Recorder,
    pub counters: Counters,
}

impl Backend {
    pub fn new(tier: Tier, library: Option<RoctxLibrary>, mut trail: Trail) -> Self {
        trail.log(match &library {
            Some(library) => format!("using the {tier} tier: {}", library.path.display()),
            None => "using the fallback, an in-process recorder that no profiler sees".into(),
        });
        Self { tier, trail, library, recorder: Recorder::default(), counters: Counters::default() }
    }
}
