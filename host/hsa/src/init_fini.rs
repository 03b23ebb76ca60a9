//! How `init` and `fini` kernels are run.

use std::time::Duration;

use kpack_core::dispatch::{Launch, Services};

/// How an executable's `init` and `fini` kernels are launched.
///
/// ```
/// let mut options = kpack_host::hsa::InitOptions::default();
/// options.time_limit = std::time::Duration::from_secs(60);
/// // Refuses a constructor that might call the host, in place of giving it a null pointer.
/// options.services.hostcall = None;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InitOptions {
    /// How long each kernel may take. It starts as 10 seconds.
    pub time_limit: Duration,
    /// What each is given. It starts with a stack of 16 KiB and a null pointer for each service,
    /// because a compiler lists them all for these kernels, whatever the constructors use.
    pub services: Services,
}

impl Default for InitOptions {
    fn default() -> Self {
        let mut services = Services::default();
        services.printf = Some(0);
        services.hostcall = Some(0);
        services.heap = Some(0);
        services.default_queue = Some(0);
        services.completion_action = Some(0);
        services.dynamic_stack = 16 << 10;
        Self { time_limit: Duration::from_secs(10), services }
    }
}

impl InitOptions {
    /// Each runs as a single work-item.
    pub(super) fn launch(&self) -> Launch {
        let mut launch = Launch::new([1; 3], [1; 3]);
        launch.services = self.services;
        launch
    }
}
