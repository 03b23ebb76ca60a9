//! The GPUs of a machine, as HIP will see them.

use std::env;

use kpack_base::topology::{self, Node, Topology};
use kpack_base::{Refusal, Result};

use crate::hip_runtime::HipRuntime;

/// The variable that makes the HSA runtime take a GPU for another.
pub const OVERRIDE_VARIABLE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// A setting with which people run a GPU on a similar one's code. AMD does not support it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Override {
    /// The value of [`OVERRIDE_VARIABLE`].
    pub version: &'static str,
    /// The processor whose code is then loaded.
    pub loads: &'static str,
}

/// The value, what it loads, and the GPUs that it is used on.
const OVERRIDES: [(&str, &str, &str); 5] = [
    ("9.0.0", "gfx900", "gfx902 gfx909 gfx90c"),
    ("10.1.0", "gfx1010", "gfx1011 gfx1012 gfx1013"),
    ("10.3.0", "gfx1030", "gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036"),
    ("11.0.0", "gfx1100", "gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1154"),
    ("11.0.2", "gfx1102", "gfx1103"),
];

impl Override {
    /// Those that are in use for a processor, the commonest first.
    pub fn all_for(processor: &str) -> impl Iterator<Item = Self> {
        let rows = OVERRIDES.into_iter();
        rows.filter(move |(.., gpus)| gpus.split(' ').any(|gpu| gpu == processor))
            .map(|(version, loads, _)| Self { version, loads })
    }

    /// The GPUs on which people load this processor's code.
    pub fn users_of(processor: &str) -> impl Iterator<Item = &'static str> {
        OVERRIDES.into_iter().filter(move |row| row.1 == processor).flat_map(|row| row.2.split(' '))
    }
}

/// One GPU that HIP sees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// Its own processor.
    pub own: String,
    /// The processor that HIP takes it for, under the override that is set.
    pub seen_as: String,
    /// Its number in `ROCR_VISIBLE_DEVICES`.
    pub position: usize,
}

/// Some GPUs, in HIP's order. The default stands for a GPU that is alone in its machine.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// Those that no variable hides.
    pub gpus: Vec<Gpu>,
    /// Whether its HIP is patched to give a GPU its sibling's code.
    pub loads_siblings: bool,
}

impl Machine {
    /// This machine, under this process's variables. The error says why it has no GPU to tell of.
    pub fn here() -> Result<Self> {
        let no_gpu = |why: &str| Refusal::NothingToDo.because(why);
        let topology = Topology::read(topology::SYSTEM.as_ref())
            .map_err(|error| no_gpu(&format!("the driver's list cannot be read ({error})")))?;
        let mut nodes = Vec::from_iter(topology.gpus());
        if nodes.is_empty() {
            return Err(no_gpu("the driver lists none"));
        }
        // HSA filters the GPUs first, and HIP filters the rest. Only HIP treats an empty list as unset.
        let list_for_hip = |name| env::var(name).ok().filter(|list| !list.is_empty());
        let of_hip = list_for_hip("HIP_VISIBLE_DEVICES").or(list_for_hip("CUDA_VISIBLE_DEVICES"));
        for list in env::var("ROCR_VISIBLE_DEVICES").into_iter().chain(of_hip) {
            nodes = visible(&nodes, &list);
        }
        if nodes.is_empty() {
            return Err(no_gpu("ROCR_, HIP_ or CUDA_VISIBLE_DEVICES hides them all"));
        }
        let gpu = |node: &&Node| {
            let seen_as = node.reported_processor()?;
            let position = topology.gpus().position(|other| other.number == node.number)?;
            Some(Gpu {
                own: node.processor().unwrap_or_else(|| seen_as.clone()),
                seen_as,
                position,
            })
        };
        let gpus = nodes.iter().map(gpu).collect::<Option<_>>();
        Ok(Self {
            gpus: gpus.ok_or_else(|| no_gpu("the driver does not tell every GPU's target"))?,
            loads_siblings: false,
        })
    }

    /// The same GPUs, under this HIP.
    #[must_use]
    pub fn with_hip(self, hip: Option<HipRuntime>) -> Self {
        Self { loads_siblings: hip.is_some_and(|hip| hip.loads_siblings()), ..self }
    }

    /// Whether HIP sees several kinds of GPU.
    pub fn is_mixed(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.seen_as != self.gpus[0].seen_as)
    }

    /// The other processors for which a fat binary must have code, or HIP fails on `processor` too.
    /// HIP 5 fails if any GPU has none. Later ones fail if such a GPU comes first.
    pub(crate) fn neighbours(&self, processor: &str, hip_major: Option<u32>) -> Vec<&str> {
        let seen = self.gpus.iter().map(|gpu| gpu.seen_as.as_str());
        let Some(last) = seen.clone().rposition(|seen| seen == processor) else {
            return Vec::new();
        };
        let count = if hip_major.is_some_and(|major| major >= 6) { last } else { self.gpus.len() };
        seen.take(count).filter(|seen| *seen != processor).collect()
    }
}

/// The GPUs that a list of positions and UUIDs names. It ends at the first item that names none.
fn visible<'a>(nodes: &[&'a Node], list: &str) -> Vec<&'a Node> {
    let named = |item: &str| match item.trim().to_ascii_lowercase().strip_prefix("gpu-") {
        Some(digits) => nodes.iter().copied().find(|node| {
            node.property("unique_id").is_some_and(|id| format!("{id:016x}").starts_with(digits))
        }),
        None => nodes.get(item.trim().parse::<usize>().ok()?).copied(),
    };
    list.split(',').map_while(named).collect()
}
