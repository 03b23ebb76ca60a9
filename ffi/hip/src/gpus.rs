//! Which GPUs a bundle must serve.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int};
use std::path::Path;
use std::sync::OnceLock;

use kpack_base::topology::{self, Node, Topology};

use crate::runtime::{Function, Status, function};

/// Where `gcnArchName` is in the properties. The function without a suffix has kept its layout.
const TARGET_OFFSET: usize = 396;

/// What HIP said. It does not change once HIP has started.
static REPORTED: OnceLock<Vec<String>> = OnceLock::new();

/// The target IDs of some GPUs, each once.
#[derive(Debug)]
pub(crate) struct Gpus {
    pub targets: Vec<String>,
    /// Whether HIP has yet to choose them, so that these are only what it may choose.
    pub are_guessed: bool,
}

impl Gpus {
    /// Asks HIP, which starts it.
    pub fn from_hip() -> Self {
        // Asked outside the cell, whose lock must not be held while HIP starts.
        let targets = REPORTED.get().cloned().or_else(ask_hip).unwrap_or_default();
        if !targets.is_empty() {
            let _ = REPORTED.set(targets.clone());
        }
        Self { targets, are_guessed: false }
    }

    /// Does not start HIP: a program may still fork, or choose its GPUs. Each GPU that the driver
    /// lists is given in every mode that it may turn out to have.
    pub fn before_hip_starts() -> Self {
        // Under WSL there is a GPU, but no topology.
        if REPORTED.get().is_some() || Path::new("/dev/dxg").exists() {
            return Self::from_hip();
        }
        let topology = Topology::read(topology::SYSTEM.as_ref()).unwrap_or_default();
        let processors: BTreeSet<_> =
            topology.gpus().filter_map(Node::reported_processor).collect();
        let modes = ["sramecc-:xnack-", "sramecc-:xnack+", "sramecc+:xnack-", "sramecc+:xnack+"];
        let in_each_mode = |processor: &String| modes.map(|mode| format!("{processor}:{mode}"));
        Self { targets: processors.iter().flat_map(in_each_mode).collect(), are_guessed: true }
    }
}

fn ask_hip() -> Option<Vec<String>> {
    /// Larger than `hipDeviceProp_t`, which has 792 bytes.
    #[repr(C, align(16))]
    struct Properties([u8; 4096]);

    static COUNT: Function = function!("", "GetDeviceCount");
    static PROPERTIES: Function = function!("", "GetDeviceProperties");
    // SAFETY: these are the types in HIP's header.
    let get_count = unsafe { COUNT.get::<unsafe extern "C" fn(*mut c_int) -> Status>() }?;
    // SAFETY: as above.
    let get_properties =
        unsafe { PROPERTIES.get::<unsafe extern "C" fn(*mut Properties, c_int) -> Status>() }?;

    let mut count = 0;
    // SAFETY: a place for the count.
    if unsafe { get_count(&mut count) } != 0 {
        return None;
    }
    let mut targets = BTreeSet::new();
    for device in 0..count {
        let mut properties = Properties([0; 4096]);
        // SAFETY: a place for the properties, and a device that exists.
        if unsafe { get_properties(&mut properties, device) } == 0 {
            let name = CStr::from_bytes_until_nul(&properties.0[TARGET_OFFSET..]).ok()?;
            targets.insert(name.to_string_lossy().into_owned());
        }
    }
    Some(targets.into_iter().collect())
}

/// On HIP 5, asks whether the current GPU has a kernel's code. HIP 5 crashes if a graph is given
/// a kernel without code, even by capturing a stream, but it fails safely on this question.
pub(crate) fn probe(kernel: usize) -> Status {
    /// Larger than `hipFuncAttributes`.
    type Attributes = [u64; 32];

    static SINCE_HIP_6: Function = function!("", "GetDevicePropertiesR0600");
    static GET_ATTRIBUTES: Function = function!("", "FuncGetAttributes");
    static IS_HIP_5: OnceLock<bool> = OnceLock::new();
    let is_hip_5 = IS_HIP_5.get().copied().unwrap_or_else(|| {
        let is_hip_5 = SINCE_HIP_6.address().is_none();
        *IS_HIP_5.get_or_init(|| is_hip_5)
    });
    // SAFETY: this is the type in HIP's header, and there is room for the attributes.
    unsafe {
        let get = GET_ATTRIBUTES.get::<unsafe extern "C" fn(*mut Attributes, usize) -> Status>();
        get.filter(|_| is_hip_5).map_or(0, |get| get(&mut [0; 32], kernel))
    }
}
