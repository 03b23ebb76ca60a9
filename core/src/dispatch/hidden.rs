//! The values of the arguments that a launcher fills.

use super::{Error, Launch, Service};

#[derive(Clone, Copy)]
enum Source {
    Zero,
    Groups,
    GroupSize,
    Dimensions,
    DynamicLds,
    MultigridSync,
    Printf,
    Hostcall,
    Heap,
    Queue,
    DefaultQueue,
    CompletionAction,
    PrivateBase,
    SharedBase,
}

/// Each kind without `hidden_`. A table takes less flash than a `match` on strings.
const KINDS: &[(&[u8], Source)] = &[
    (b"none", Source::Zero),
    (b"grid_dims", Source::Dimensions),
    (b"dynamic_lds_size", Source::DynamicLds),
    (b"multigrid_sync_arg", Source::MultigridSync),
    (b"printf_buffer", Source::Printf),
    (b"hostcall_buffer", Source::Hostcall),
    (b"heap_v1", Source::Heap),
    (b"queue_ptr", Source::Queue),
    (b"default_queue", Source::DefaultQueue),
    (b"completion_action", Source::CompletionAction),
    (b"private_base", Source::PrivateBase),
    (b"shared_base", Source::SharedBase),
];

/// The kinds that end in `_x`, `_y` or `_z`. A grid starts at 0, and its groups are whole.
const KINDS_WITH_AXIS: &[(&[u8], Source)] = &[
    (b"global_offset", Source::Zero),
    (b"remainder", Source::Zero),
    (b"block_count", Source::Groups),
    (b"group_size", Source::GroupSize),
];

/// The value for an argument of this kind, or `None` if it is the caller's to give.
pub(super) fn value<'a>(kind: &'a str, launch: &Launch) -> Result<Option<u64>, Error<'a>> {
    let Some(name) = kind.as_bytes().strip_prefix(b"hidden_") else { return Ok(None) };
    let (table, name, axis) = match name {
        [stem @ .., b'_', axis @ b'x'..=b'z'] => (KINDS_WITH_AXIS, stem, usize::from(axis - b'x')),
        _ => (KINDS, name, 0),
    };
    let Some(&(_, source)) = table.iter().find(|(known, _)| *known == name) else {
        return Err(Error::UnknownHiddenArgument(kind));
    };
    let along_axis = |sizes: &[u32; 3]| Ok(sizes.get(axis).map_or(1, |&size| size.into()));
    let services = &launch.services;
    let value = match source {
        Source::Zero => Ok(0),
        Source::Groups => along_axis(&launch.groups),
        Source::GroupSize => along_axis(&launch.group_size),
        Source::Dimensions => Ok(launch.dimensions.into()),
        Source::DynamicLds => Ok(launch.dynamic_lds.into()),
        Source::MultigridSync => Ok(services.multigrid_sync),
        Source::Printf => services.printf.ok_or(Service::Printf),
        Source::Hostcall => services.hostcall.ok_or(Service::Hostcall),
        Source::Heap => services.heap.ok_or(Service::Heap),
        Source::Queue => services.queue.ok_or(Service::Queue),
        Source::DefaultQueue => services.default_queue.ok_or(Service::DefaultQueue),
        Source::CompletionAction => services.completion_action.ok_or(Service::CompletionAction),
        Source::PrivateBase => services.private_base.map(u64::from).ok_or(Service::Apertures),
        Source::SharedBase => services.shared_base.map(u64::from).ok_or(Service::Apertures),
    };
    value.map(Some).map_err(Error::MissingService)
}
