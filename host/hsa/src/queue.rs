//! Launching kernels, and waiting for them.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kpack_base::{Error, ErrorKind, Refusal, Result};
use kpack_core::code_object::Kernel;
use kpack_core::dispatch::{self, Launch};

use super::bindings::*;
use super::kernarg::KernargBuffer;
use super::library::Library;
use super::ring::Ring;
use super::signal::Signal;

/// The runtime finds scratch when a packet asks for it, up to this much for a work-item.
const MAX_SCRATCH: u32 = 131_056;
/// A queue's failure does not wake those who wait for its packet, so they look this often.
const FAILURE_POLL: Duration = Duration::from_millis(100);

/// A queue on one GPU, which runs one kernel at a time.
///
/// ```no_run
/// use std::time::Duration;
///
/// use kpack_host::hsa::{Code, Gpu, Launch};
///
/// # fn run(gpu: &Gpu<'_>, code: &Code) -> kpack_host::Result<()> {
/// let frozen = gpu.load(code)?.freeze()?;
/// let values = frozen.variable_address("values")?;
/// let mut queue = gpu.queue()?;
/// let launch = Launch::new([4, 1, 1], [64, 1, 1]);
/// // SAFETY: the kernel writes only the 256 values, which are in its own executable.
/// unsafe { frozen.launch(&mut queue, "clear", &launch, &[&values.to_le_bytes()]) }?;
/// queue.wait(Duration::from_secs(5))?;
/// # Ok(()) }
/// ```
///
/// HSA cannot stop a kernel. So a queue or an executable that is dropped before [`Queue::wait`] has
/// seen its kernel end is leaked, and the runtime then stays up until the process ends.
#[derive(Debug)]
pub struct Queue<'runtime> {
    library: &'runtime Library,
    pub(super) agent: hsa_agent_t,
    parts: ManuallyDrop<Parts<'runtime>>,
    running: Option<Running>,
}

/// What the GPU uses until a kernel ends. The ring is dropped first, as it names the others.
#[derive(Debug)]
struct Parts<'runtime> {
    ring: Ring<'runtime>,
    signal: Signal<'runtime>,
    arguments: Option<KernargBuffer<'runtime>>,
}

#[derive(Debug)]
struct Running {
    kernel: String,
    /// The executable stays loaded while it shares this.
    _claim: Arc<()>,
}

impl<'runtime> Queue<'runtime> {
    pub(super) fn new(library: &'runtime Library, agent: hsa_agent_t) -> Result<Self> {
        let signal = Signal::new(library)?;
        let parts = Parts { ring: Ring::new(library, agent)?, signal, arguments: None };
        Ok(Self { library, agent, parts: ManuallyDrop::new(parts), running: None })
    }

    /// Starts the kernel at `address`, and keeps `claim` until it has ended.
    ///
    /// # Safety
    ///
    /// `kernel` must describe that kernel, which must be on this GPU. Whatever it reaches through
    /// its arguments and services must stay valid until it has ended.
    pub(super) unsafe fn start(
        &mut self,
        kernel: &Kernel<'_>,
        address: u64,
        launch: &Launch,
        arguments: &[&[u8]],
        claim: Arc<()>,
    ) -> Result<()> {
        if let Some(running) = &self.running {
            let cause = format!("the queue is busy until a wait sees {} end", running.kernel);
            return Err(Refusal::Busy.because(cause));
        }
        let launch = self.with_own_services(*launch);
        let Parts { ring, signal, arguments: buffer } = &mut *self.parts;
        let size = kernel.kernarg_size as usize;
        let buffer = match buffer {
            Some(buffer) if buffer.size() >= size => buffer,
            _ => buffer.insert(KernargBuffer::new(self.library, self.agent, size)?),
        };
        let (values, at) = (arguments.iter().copied(), buffer.address());
        let packet = dispatch::prepare(kernel, address, &launch, values, buffer.bytes(), at)?;
        signal.arm();
        self.running = Some(Running { kernel: kernel.name.to_owned(), _claim: claim });
        // SAFETY: no other packet is unfinished. The signal, the buffer and the code stay until
        // this one is finished, and the caller answers for the rest.
        unsafe { ring.submit(&packet) };
        Ok(())
    }

    fn with_own_services(&self, mut launch: Launch) -> Launch {
        let ring = &self.parts.ring;
        let [shared_base, private_base] = ring.aperture_bases();
        launch.completion_signal = self.parts.signal.handle();
        launch.services.queue = Some(ring.address());
        launch.services.shared_base = Some(shared_base);
        launch.services.private_base = Some(private_base);
        launch.services.scratch = MAX_SCRATCH;
        launch
    }

    /// Waits until the kernel that was launched has ended. With none, it returns at once.
    ///
    /// After [`ErrorKind::TimedOut`] the kernel may still be running, and may be waited for again.
    pub fn wait(&mut self, limit: Duration) -> Result<()> {
        let Some(Running { kernel, .. }) = &self.running else { return Ok(()) };
        let began = Instant::now();
        let left = || limit.saturating_sub(began.elapsed());
        while !self.parts.signal.wait(left().min(FAILURE_POLL)) {
            self.parts.ring.check().map_err(|error| error.about(kernel))?;
            if left().is_zero() {
                let cause = format!("{kernel} did not end within {limit:?}");
                return Err(Error::new(ErrorKind::TimedOut, cause));
            }
        }
        self.running = None;
        Ok(())
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        if self.wait(Duration::ZERO).is_ok() {
            // SAFETY: the GPU is done with the parts, and nothing uses them after this.
            unsafe { ManuallyDrop::drop(&mut self.parts) };
        } else {
            std::mem::forget(self.running.take());
            self.library.keep_started();
        }
    }
}
