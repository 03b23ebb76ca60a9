# Written by `cargo xtask bindings` from the Rust types. Do not edit.
"""What the operations return. The fields are those that ``--json`` prints; sizes are in bytes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Dict, List, Optional

@dataclass(frozen=True)
class Stripped:
    """What stripping debug sections saved."""
    objects: int  # How many objects lost their debug sections.
    bytes: int  # How much smaller they got, before any compression.
    left_whole: int  # How many keep theirs, because they cannot be stripped safely.
    debug_archives: List[Path]  # The archives that hold the original objects.

@dataclass(frozen=True)
class Note:
    """A warning or hint for the user, which is not a failure."""
    path: Path  # The file or folder concerned.
    kind: str  # What it is about. One of layout, unchanged, left_out, no_code, compatibility, not_examined, environment, replaced, allowed, hint.
    message: str  # The whole text, which names the file where that helps.
    def __str__(self) -> str: return self.message

@dataclass(frozen=True)
class ArchiveReport:
    """An archive that was created or updated."""
    path: Path  # Where it is.
    written: bool  # Whether it was written. It is not if only a manifest was asked for.
    objects: int  # How many entries it has.
    bytes: int  # Its size.
    stripped: Optional[Stripped]  # What stripping saved, if it was asked for.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class WrittenArchive:
    """One archive of a split."""
    path: Path  # Where it is.
    targets: List[str]  # The targets that it declares.
    objects: int  # How many entries it has.
    code_bytes: int  # Their decoded size.
    bytes: int  # The file's size.
    database_bytes: int  # The size of the database files that its GPUs need beside it.

@dataclass(frozen=True)
class NeededOverride:
    """A GPU that runs the install only if HIP takes it for another."""
    target: str  # The GPU.
    variable: str  # What to set, such as `HSA_OVERRIDE_GFX_VERSION=11.0.0`.
    components: List[Path]  # The components that need it.

@dataclass(frozen=True)
class Unserved:
    """A component that does not run on a GPU."""
    path: Path  # Its library, or else its file or folder.
    target: str  # The GPU.
    reason: str  # What is missing.

@dataclass(frozen=True)
class Outlook:
    """What stands between a result and the GPUs that it was made for."""
    overrides: List[NeededOverride]  # Each kept GPU that needs an override.
    will_not_run: List[Unserved]  # Each component that will not run on a kept GPU, even with that override.

@dataclass(frozen=True)
class SplitReport(Outlook):
    """What a split did."""
    binaries: int  # How many fat binaries were split.
    bytes_before: int  # Their size with the GPU code.
    bytes_after: int  # Their size without it.
    shim_bytes: int  # The size of all copies of the shim, if they were attached to it.
    other_bytes: int  # The size of the files that every GPU needs, and that are copied as they are.
    tree_bytes_before: int  # The size of the whole input.
    tree_bytes_after: int  # The size of the whole output, with every archive.
    archives: List[WrittenArchive]  # The archives, in order of their paths.
    trees: List[Path]  # With a tree for each target: those, and the host's.
    dropped_targets: List[str]  # Targets whose code was left out, as asked.
    stripped: Optional[Stripped]  # What stripping saved, if it was asked for.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class SplitArtifact(SplitReport):
    """One artifact that was split."""
    name: str  # What the new artifacts' names start with.
    input: Path  # The artifact.

@dataclass(frozen=True)
class ArtifactsReport:
    """The artifacts that were split."""
    artifacts: List[SplitArtifact]  # In the order of their inputs.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class CheckedBinary:
    """A split binary that was checked."""
    path: Path  # Where it is.
    wrappers: int  # How many wrappers it has.
    loads_on: List[str]  # The checked targets on which all of them load.

@dataclass(frozen=True)
class Problem:
    """One reason why the install would fail."""
    path: Path  # The file or folder concerned.
    component: Path  # The library that it stops, or else the same path.
    target: Optional[str]  # The GPU, if it concerns only one.
    cause: str  # Why, for programs. One of lost_archive_folder, device_package_missing, moved_library, missing_key, damaged_file, wrong_code, missing_shim, packed_database, other_build, not_built_for_gpu, no_database_for_gpu, missing_database_file, missing_library, wrong_hip, stopped_by_other_gpu, linked_install, nothing_to_check.
    message: str  # What goes wrong.
    hint: str  # Why, and what to do.
    tried: List[str]  # Each path that the loader would try, and what is there.

@dataclass(frozen=True)
class ComponentSupport:
    """One row of the table of components against GPUs. Each GPU is in one of its lists."""
    path: Path  # Its library, or else its file or folder.
    runs: List[str]  # The GPUs that it runs on.
    runs_with_override: List[str]  # Those on which it runs only if HIP takes them for another.
    does_not_run: List[str]  # Those on which it does not run.
    not_needed: List[str]  # Those that it is not for, and on which the rest of the install does without it.
    not_examined: List[str]  # Those on which it depends on something that was not examined.

@dataclass(frozen=True)
class CheckReport:
    """What `check` found."""
    ok: bool  # Whether there is no problem.
    binaries: List[CheckedBinary]  # Each split binary.
    archives: int  # How many archives were checked.
    objects: int  # How many of their objects were decoded.
    problems: List[Problem]  # One for each file and GPU that fails.
    notes: List[Note]  # Warnings and hints for the user.
    fat_binaries: int  # How many fat binaries, static libraries and object files were checked.
    databases: int  # How many kernel databases and folders of loose code were checked.
    wheels: int  # How many wheels were unpacked and checked.
    gpus: List[str]  # The GPUs that were named, or else each that some component has code for.
    components: List[ComponentSupport]  # How each component fares on those.
    runs_on: List[str]  # Those on which everything runs, with no override.
    overrides: List[NeededOverride]  # Those on which everything runs with an override.
    system_libraries: List[str]  # The libraries that are needed, and that the system must provide.
    def __bool__(self) -> bool: return self.ok

@dataclass(frozen=True)
class KernelCost:
    """What a kernel costs. If several objects have it, each figure is the greatest."""
    code_size: int  # The bytes of its instructions.
    sgpr_count: int  # Scalar registers.
    vgpr_count: int  # Vector registers.
    agpr_count: int  # Accumulation registers.
    lds: int  # Bytes of LDS.
    scratch: int  # Bytes of scratch.

@dataclass(frozen=True)
class KernelChange:
    """A kernel that came, went or changed, on one target."""
    target: str  # The target.
    name: str  # Its symbol's name.
    demangled: str  # Its name in the source.
    before: Optional[KernelCost]  # `None` if it came.
    after: Optional[KernelCost]  # `None` if it went.

@dataclass(frozen=True)
class DiffReport:
    """What `diff` found."""
    changes: List[KernelChange]  # On the targets that both builds have, with the greatest change in size first.
    unchanged: int  # How many kernels cost the same in both. Their instructions are not compared.
    added_targets: List[str]  # The targets that only the second build has.
    removed_targets: List[str]  # The targets that only the first has.
    lost_targets: List[str]  # With `fail_on`: the GPUs on which some component ran, and no longer does.
    bytes_before: int  # The size of the whole first build.
    bytes_after: int  # The size of the second.
    failures: List[str]  # Why it fails `fail_on` or `max_growth`.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class DoctorReport:
    """Facts about this machine. Each part also has a `trail` of findings and hints."""
    driver: Dict[str, Any]  # The driver and its GPUs.
    hip: Dict[str, Any]  # The HIP that a program would get.
    libraries: Dict[str, Any]  # Whether ROCm's libraries run on those GPUs, as `check --target native` tells.
    hsa: Dict[str, Any]  # The HSA runtime.
    roctx: Dict[str, Any]  # The search for roctx.
    variables: Dict[str, Any]  # The variables that change what kpack does.

@dataclass(frozen=True)
class ExtractReport:
    """What was extracted."""
    files: List[Path]  # The files that were written.
    stripped: Optional[Stripped]  # What stripping saved, if it was asked for.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class JoinedBinary:
    """One binary that is fat again."""
    path: Path  # Where it is in the output.
    targets: List[str]  # The targets that it has code for.
    objects: int  # How many code objects it holds.
    bytes: int  # Its size.

@dataclass(frozen=True)
class JoinReport:
    """What `join` wrote."""
    binaries: List[JoinedBinary]  # Each binary.
    database_files: int  # How many files of kernel databases were unpacked or stripped.
    stripped: Optional[Stripped]  # What stripping saved, if it was asked for.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class Argument:
    """One argument of a kernel."""
    offset: int  # Where it is among the arguments' bytes.
    size: int  # Its length.
    value_kind: str  # Such as `by_value` or `global_buffer`.
    name: Optional[str]  # Its name, if the compiler kept that.
    type_name: Optional[str]  # Its type, if the compiler kept that.
    address_space: Optional[str]  # Where a pointer leads.

@dataclass(frozen=True)
class Kernel:
    """One kernel. The fields are those of the metadata note, without their leading dot."""
    name: str  # Its name in the source, mangled.
    symbol: str  # The symbol of its descriptor.
    kind: str  # `normal`, `init` or `fini`.
    sgpr_count: int  # Scalar registers for each wavefront.
    vgpr_count: int  # Vector registers for each work-item.
    agpr_count: int  # Accumulation registers for each work-item.
    group_segment_fixed_size: int  # Bytes of LDS for each group.
    private_segment_fixed_size: int  # Bytes of scratch for each work-item.
    kernarg_segment_size: int  # Bytes of arguments.
    kernarg_segment_align: int  # Their alignment.
    wavefront_size: int  # Work-items in a wavefront.
    max_flat_workgroup_size: int  # The most work-items in a group.
    args: List[Argument]  # Its arguments, the hidden ones too.
    code_size: int  # The bytes of its instructions: its symbol's size, or else all up to the next function.

@dataclass(frozen=True)
class ObjectKernels:
    """The kernels of one code object."""
    key: str  # The object's key.
    target: str  # The object's target.
    kernels: List[Kernel]  # In the order of its metadata.

@dataclass(frozen=True)
class KernelsReport:
    """The kernels of a file or tree."""
    objects: List[ObjectKernels]
    notes: List[Note]

@dataclass(frozen=True)
class ListedObject:
    """One code object."""
    key: str  # Its key, or the one that it would have in an archive.
    target: str  # The target that it is filed under.
    size: int  # Its length once decoded.
    file: Path  # The file that holds it.

@dataclass(frozen=True)
class ListReport:
    """What `list` found."""
    group: Optional[str]  # The group, if the path is an archive.
    family: Optional[str]  # The family, if the path is an archive.
    objects: List[ListedObject]  # Each object, once.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class LoadedKernel:
    """A kernel as the HSA runtime found it."""
    name: str
    address: int
    kernarg_segment_size: int
    group_segment_fixed_size: int
    private_segment_fixed_size: int

@dataclass(frozen=True)
class LoadedObject:
    """One object that was loaded, and the time of each step."""
    key: str
    target: str
    path: Path
    size: int
    read_ms: float
    load_ms: float
    freeze_ms: float
    find_ms: float
    unload_ms: float
    kernels: List[LoadedKernel]

@dataclass(frozen=True)
class LoadedGpu:
    """What loaded on one GPU."""
    index: int  # Its place in the runtime's list.
    name: str  # Its name.
    target: str  # Its target.
    objects: List[LoadedObject]  # The objects that loaded.
    skipped: List[str]  # Keys with no code for this GPU that are no failure.
    errors: List[str]  # Why the other objects did not load.

@dataclass(frozen=True)
class LoadReport:
    """Whether code loads on the GPUs present."""
    ok: bool  # Whether some object loaded, and none failed.
    runtime: str  # The path of the HSA runtime.
    start_ms: float  # How long that took to start.
    shut_down_ms: float  # How long it took to shut down.
    gpus: List[LoadedGpu]  # Each GPU that was tried.
    def __bool__(self) -> bool: return self.ok

@dataclass(frozen=True)
class Normalized:
    """One binary that was looked at."""
    path: Path  # Where it is.
    needed: bool  # Whether its table had to be pinned.
    bytes_before: int  # Its size as it was.
    bytes_after: int  # Its size with the table pinned.

@dataclass(frozen=True)
class PlacedKernel:
    """Where a kernel is in a placed image."""
    name: str  # Its name.
    descriptor: int  # The address of its descriptor, which a dispatch names.
    entry: int  # The address of its first instruction.

@dataclass(frozen=True)
class PlaceReport:
    """The object that was placed."""
    key: str  # Its key.
    target: str  # Its target.
    base: int  # The address of the image's first byte.
    size: int  # The image's length.
    kernels: List[PlacedKernel]  # Its kernels.

@dataclass(frozen=True)
class Removal:
    """A file that loses some or all of its code."""
    path: Path  # Where it is.
    action: str  # Whether it is deleted, or replaced by a smaller one. One of create, replace, delete.
    targets: List[str]  # The targets whose code goes.
    bytes: int  # The bytes that this frees.
    unreached: bool  # Whether it goes because no program of `--for` reaches it.

@dataclass(frozen=True)
class PruneReport(Outlook):
    """What was pruned, or would be."""
    dry_run: bool  # Whether nothing was changed, as asked.
    removals: List[Removal]  # Each file that loses some or all of its code.
    rewritten: List[ArchiveReport]  # The archives that were shrunk, as they are now.
    bytes_freed: int  # The bytes that they free together.
    tree_bytes_before: int  # The size of the whole tree as it was. A file with several names counts once.
    tree_bytes_after: int  # Its new size.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class CombinedArtifact:
    """One artifact that was written."""
    path: Path  # Where it is.
    holds: str  # What it holds, in words.

@dataclass(frozen=True)
class RecombineReport:
    """What recombining wrote."""
    artifacts: List[CombinedArtifact]  # For each component, the host artifact and then the groups.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class Relinked:
    """One binary that was relinked."""
    path: Path  # Where it is.
    search_paths: List[str]  # Where it now looks for its archives.
    shim: Optional[Path]  # The shim that it was attached to.

@dataclass(frozen=True)
class RelinkReport:
    """What `relink` did."""
    binaries: List[Relinked]  # Each binary.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class ScannedFile:
    """One file or link of a tree."""
    path: Path  # From the root of the scan.
    kind: str  # `bundled`, `database`, `symlink` or `opaque`.
    targets: List[str]
    bytes: Dict[str, int]  # What each target costs.
    format: Optional[str] = None  # The kind of database, or such as `archive` or `not_examined`.

@dataclass(frozen=True)
class ScanReport:
    """What `scan` found."""
    files: List[ScannedFile]  # Every file and link, in sorted order.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class Share:
    """The bytes of one target, section or kernel."""
    name: str  # What they belong to.
    bytes: int  # How many they are.
    count: int  # How many objects, or instances of a kernel, they are spread over.

@dataclass(frozen=True)
class TreeSize:
    """Every byte that the input has on disk, or would have unpacked. A file with several names counts once."""
    total_bytes: int  # The sum of the next five.
    gpu_code_bytes: int  # GPU code as it is stored, in binaries, archives and loose files.
    database_bytes: int  # The files of kernel databases.
    host_code_bytes: int  # The rest of programs and libraries.
    other_bytes: int  # All other files.
    equal_bytes: int  # Libraries and database files that are equal to one which is counted above.
    gpu_code: List[Share]  # The GPU code by target. Its counts are of files.
    after_slim: List[Share]  # For each GPU, about what `slim` would leave, with no packing.

@dataclass(frozen=True)
class FileSize:
    """One file that holds GPU code."""
    path: Path  # Where it is. A kernel database is one entry, for its folder.
    bytes: int  # The bytes that it takes on disk.
    code_bytes: int  # The bytes of its GPU code once decoded.

@dataclass(frozen=True)
class SizeReport:
    """Where the bytes go. Each list starts with the largest."""
    code_bytes: int  # The bytes of all GPU code, once decoded.
    on_disk: TreeSize  # The whole input, whichever targets were asked for.
    files: List[FileSize]  # By file.
    targets: List[Share]  # By target.
    sections: List[Share]  # By section of the code objects.
    kernels: List[Share]  # The instructions by kernel, with the instances of one template together.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class SlimmedFile:
    """One file that was rewritten, or would be."""
    path: Path  # Where it is in the input. A kernel database is one entry, for its folder.
    packed: bool  # Whether it is split, or is a packed database or the library of one.
    dropped_targets: List[str]  # The targets whose code goes.
    bytes_before: int  # Its size as it was.
    bytes_after: int  # Its new size, with its archives and any new shim.

@dataclass(frozen=True)
class SlimReport(Outlook):
    """What was slimmed, or would be."""
    dry_run: bool  # Whether nothing was changed, as asked.
    wheel: Optional[Path]  # The new wheel, if one was written.
    image: Optional[Path]  # The new image, tar file or zip file, if one was written.
    stopped_programs: List[Path]  # The other programs that need a library which `--for` removes.
    linked_bytes: int  # What it saves that equal files become hard links.
    files: List[SlimmedFile]  # Each binary, bundle and database that changes, and each archive that shrinks.
    removals: List[Removal]  # Each archive and database file that loses some or all of its code.
    bytes_before: int  # The size of all those as they were.
    bytes_after: int  # Their new size.
    tree_bytes_before: int  # The size of the whole tree as it was. A file with several names counts once.
    tree_bytes_after: int  # Its new size.
    stripped: Optional[Stripped]  # What stripping saved, if it was asked for.
    notes: List[Note]  # Warnings and hints for the user.

@dataclass(frozen=True)
class OperatorCost:
    """What fell inside one operator or scope, and inside no other within it."""
    name: str  # The markers from the outermost scope down to it, as its range spells them.
    loads: int  # Code objects that its thread loaded.
    load_ns: int  # The time that they took.
    faults: int  # Page faults that started meanwhile.
    fault_ns: int  # The time that they took.
    migrations: int  # Migrations that started meanwhile.
    migration_ns: int  # The time that they took.
    bytes: int  # The bytes that they moved.

@dataclass(frozen=True)
class HotRange:
    """Addresses of one process, rounded out to 2 MiB."""
    pid: int  # The process.
    start: int  # The first address.
    end: int  # One past the last.
    faults: int  # Faults in it.
    migrations: int  # Migrations of it.
    bytes: int  # The bytes that they moved.

@dataclass(frozen=True)
class Anomalies:
    """Counts of what did not fit."""
    lone_starts: int  # Starts with no end.
    lone_ends: int  # Ends with no start.
    repeated_starts: int  # Starts of a span that had started already.
    undefined_nodes: int  # Locations that are not set, which is normal for a prefetch or preferred one.
    unknown_nodes: int  # IDs that the topology lacks.
    unknown_events: int  # Events that are newer than this release.
    malformed_lines: int  # Lines that are no event.
    first_malformed_line: Optional[int]  # The number of the first of those.

@dataclass(frozen=True)
class Summary:
    """What a trace adds up to. It displays as a short report."""
    faults: int  # Page faults that were served.
    fault_ns: int  # The time that they took, added up.
    migrations: int  # Migrations, failed ones too.
    failed_migrations: int  # Those that ended with an error. Their bytes are not counted.
    bytes_to_gpu: int  # Bytes moved to a GPU.
    bytes_to_cpu: int  # Bytes moved to system memory.
    bytes_to_unknown: int  # Bytes moved to a node that the topology lacks.
    evictions: int  # Times that a GPU's queues stopped and ran again.
    eviction_ns: int  # The time that they stood still, added up over GPUs.
    rescheduled_restores: int  # Restores that were put off.
    unmaps: int  # Times that a GPU lost a mapping.
    dropped_events: int  # Events that the driver says it dropped. Most drivers drop silently.
    load_ranges: int  # Steps of code-object loads.
    notices: Dict[str, int]  # Events with no time, such as `vm_fault`, by kind.
    hottest: List[HotRange]  # The ranges with most faults and migrations, hottest first.
    anomalies: Anomalies  # What was left off the timeline, or is incomplete there.
    scopes: int = 0  # A program's own scopes, and PyTorch's operators.
    operators: List[OperatorCost] = field(default_factory=list)  # Those that lost most time to loads, faults and migrations, worst first.
    other_processes: Dict[int, int] = field(default_factory=dict)  # How many of the driver's records each other process has, by its ID. They are on the timeline under their own process, and in no total. A privileged capture may get them.

@dataclass(frozen=True)
class Trace:
    """What `convert` wrote."""
    perfetto: Path  # `perfetto-trace-<pid>.proto`
    database: Path  # `rocpd-<pid>.db`
    summary: Summary  # Also written as `unified_memory-<pid>.txt` and `.json`.

@dataclass(frozen=True)
class Unbundled:
    """What came of one input."""
    input: Path  # The input.
    folder: Path  # The folder that its entries are in.
    files: List[Path]  # The files, each named after its entry's ID.

@dataclass(frozen=True)
class ArtifactProblem:
    """What is wrong with one file of an artifact."""
    path: Optional[Path]
    message: str

@dataclass(frozen=True)
class VerifyReport:
    """What `verify_artifacts` found."""
    ok: bool  # Whether there is no problem.
    artifacts: int  # How many artifacts there are.
    problems: List[ArtifactProblem]  # Everything that is wrong with them. Each serializes as `path` and `message`.
    def __bool__(self) -> bool: return self.ok

@dataclass(frozen=True)
class WheelSize:
    """The size of one new wheel."""
    path: Path  # Where it is.
    bytes: int  # Its size, or that of its files if it is a folder.
    over_pypi_limit: bool  # Whether it is a file over PyPI's default limit of 100 MB.

@dataclass(frozen=True)
class WheelDownload:
    """What installing one extra downloads, apart from other projects that it requires."""
    extra: str  # The extra, such as `device-gfx1100`.
    bytes: int  # The size of the host wheel and of the device wheels that the extra requires.

@dataclass(frozen=True)
class WheelReport(SplitReport):
    """What `split_wheel` did."""
    wheels: List[Path]  # The new wheels: first the devices', then the host's.
    input_bytes: int  # The size of the input wheel, or of the files in the input folder.
    sizes: List[WheelSize]  # The size of each of `wheels`, in the same order.
    downloads: List[WheelDownload]  # What a user downloads with each of the host wheel's device extras.
