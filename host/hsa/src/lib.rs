//! Loading and launching code on AMD GPUs through the HSA runtime, which is opened at run time.
//!
//! ```no_run
//! use kpack_host::Archive;
//! use kpack_host::hsa::{Code, Runtime};
//!
//! let archive = Archive::open("kernels.kpack")?;
//! let runtime = Runtime::start()?;
//! for gpu in runtime.gpus()? {
//!     let code = Code::from_archive(&archive, "lib/libfoo.so#0", &gpu)?;
//!     let frozen = gpu.load(&code)?.freeze()?;
//!     println!("{:#x} on {}", frozen.kernel("saxpy")?.address, gpu.target());
//! }
//! # Ok::<(), kpack_host::Error>(())
//! ```
//!
//! [`Queue`] shows a launch.
//!
//! # The order of teardown
//!
//! A kernel borrows its executable, which borrows its code and the runtime. So this order compiles:
//!
//! ```no_run
//! # use kpack_host::hsa::{Code, Runtime};
//! # fn order(runtime: Runtime, code: Code) -> kpack_host::Result<()> {
//! let frozen = runtime.gpus()?[0].load(&code)?.freeze()?;
//! let kernel = frozen.kernel("saxpy")?;
//! println!("{kernel:?}");
//! drop(frozen);
//! drop(code);
//! drop(runtime);
//! # Ok(()) }
//! ```
//!
//! The runtime cannot shut down under an executable,
//!
//! ```compile_fail,E0505
//! # use kpack_host::hsa::{Code, Runtime};
//! # fn order(runtime: Runtime, code: Code) -> kpack_host::Result<()> {
//! let frozen = runtime.gpus()?[0].load(&code)?.freeze()?;
//! drop(runtime);
//! # Ok(()) }
//! ```
//!
//! its code cannot be freed,
//!
//! ```compile_fail,E0505
//! # use kpack_host::hsa::{Code, Runtime};
//! # fn order(runtime: Runtime, code: Code) -> kpack_host::Result<()> {
//! let frozen = runtime.gpus()?[0].load(&code)?.freeze()?;
//! drop(code);
//! # Ok(()) }
//! ```
//!
//! a kernel cannot outlive it,
//!
//! ```compile_fail,E0505
//! # use kpack_host::hsa::{Code, Runtime};
//! # fn order(runtime: Runtime, code: Code) -> kpack_host::Result<()> {
//! let frozen = runtime.gpus()?[0].load(&code)?.freeze()?;
//! let kernel = frozen.kernel("saxpy")?;
//! drop(frozen);
//! println!("{kernel:?}");
//! # Ok(()) }
//! ```
//!
//! and there is none before the freeze.
//!
//! ```compile_fail,E0599
//! # use kpack_host::hsa::{Code, Runtime};
//! # fn order(runtime: Runtime, code: Code) -> kpack_host::Result<()> {
//! let loaded = runtime.gpus()?[0].load(&code)?;
//! let kernel = loaded.kernel("saxpy")?;
//! # Ok(()) }
//! ```
//!
//! # Init and fini kernels
//!
//! A compiler turns device constructors and destructors into `init` and `fini` kernels. `freeze`
//! runs the `init` kernels in the metadata's order, and fails at the first that fails. `unload`
//! runs the `fini` kernels in reverse order; dropping the executable does the same, but reports no
//! error. They do not run after a failed `init`, or while another kernel may still be running.
//!
//! Each runs as one work-item, with 10 seconds, a stack of 16 KiB and a null pointer for each
//! service. A constructor that prints or allocates therefore needs `freeze_with`, which takes other
//! `InitOptions`. `kpack load` has no flag for that, and its constructors see the addresses of
//! `--define`.

mod bindings;
mod code;
#[doc(hidden)]
pub mod device;
mod executable;
mod init_fini;
mod kernarg;
#[doc(hidden)]
pub mod library;
mod queue;
mod ring;
mod runtime;
mod sections;
mod signal;
mod split_binary;

pub use code::Code;
#[doc(hidden)]
pub use code::no_code;
pub use executable::{Executable, FrozenExecutable, Kernel};
pub use init_fini::InitOptions;
pub use kpack_core::dispatch::{Launch, Services};
pub use queue::Queue;
pub use runtime::{Gpu, Runtime};
pub use split_binary::SplitBinary;
