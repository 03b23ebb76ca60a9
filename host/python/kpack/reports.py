"""What the operations return. The fields are those that ``--json`` prints; sizes are in bytes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Dict, List, Optional


@dataclass(frozen=True)
class Note:
    """Something that the user should hear, and that is no failure."""

    path: Path
    kind: str
    """Such as ``not_examined``, ``left_out`` or ``compatibility``."""
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Stripped:
    """What stripping debug sections saved."""

    objects: int
    bytes: int
    """Before any compression."""
    left_whole: int
    """The objects that cannot be stripped safely."""
    debug_archives: List[Path]


@dataclass(frozen=True)
class WrittenArchive:
    """One archive of a split."""

    path: Path
    targets: List[str]
    objects: int
    code_bytes: int
    """Its objects, decoded."""
    bytes: int


@dataclass(frozen=True)
class SplitReport:
    """What a split wrote."""

    binaries: int
    bytes_before: int
    bytes_after: int
    """The host code that is left."""
    shim_bytes: int
    archives: List[WrittenArchive]
    dropped_targets: List[str]
    notes: List[Note]
    stripped: Optional[Stripped]


@dataclass(frozen=True)
class WheelSize:
    """The size of one new wheel."""

    path: Path
    bytes: int
    over_pypi_limit: bool


@dataclass(frozen=True)
class WheelDownload:
    """What a user downloads with one of the host wheel's extras."""

    extra: str
    bytes: int


@dataclass(frozen=True)
class WheelReport(SplitReport):
    """What the split of a wheel wrote."""

    wheels: List[Path]
    input_bytes: int
    sizes: List[WheelSize]
    downloads: List[WheelDownload]


@dataclass(frozen=True)
class SplitArtifact(SplitReport):
    """The split of one artifact."""

    name: str
    input: Path


@dataclass(frozen=True)
class ArtifactsReport:
    """The artifacts that were split."""

    artifacts: List[SplitArtifact]
    notes: List[Note]


@dataclass(frozen=True)
class CombinedArtifact:
    """One artifact that shards were merged into."""

    path: Path
    holds: str


@dataclass(frozen=True)
class RecombineReport:
    """What merging shards wrote."""

    artifacts: List[CombinedArtifact]
    notes: List[Note]


@dataclass(frozen=True)
class ArtifactProblem:
    """What is wrong with one file of an artifact."""

    path: Optional[Path]
    message: str


@dataclass(frozen=True)
class VerifyReport:
    """Whether artifacts hold what their names promise. It is true if they do."""

    ok: bool
    artifacts: int
    problems: List[ArtifactProblem]

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class ArchiveReport:
    """An archive that was written, or that needed no change."""

    path: Path
    written: bool
    objects: int
    bytes: int
    notes: List[Note]
    stripped: Optional[Stripped] = None


@dataclass(frozen=True)
class Removal:
    """A file that goes, or loses some code."""

    path: Path
    action: str
    """``delete`` or ``replace``."""
    targets: List[str]
    bytes: int


@dataclass(frozen=True)
class PruneReport:
    """What pruning removed, or would remove."""

    dry_run: bool
    removals: List[Removal]
    rewritten: List[ArchiveReport]
    bytes_freed: int
    notes: List[Note]


@dataclass(frozen=True)
class SlimmedFile:
    """One binary that got smaller."""

    path: Path
    packed: bool
    dropped_targets: List[str]
    bytes_before: int
    bytes_after: int


@dataclass(frozen=True)
class SlimReport:
    """What slimming changed, or would change."""

    dry_run: bool
    wheel: Optional[Path]
    files: List[SlimmedFile]
    removals: List[Removal]
    bytes_before: int
    bytes_after: int
    notes: List[Note]
    stripped: Optional[Stripped] = None


@dataclass(frozen=True)
class JoinedBinary:
    """One binary that is fat again."""

    path: Path
    targets: List[str]
    objects: int
    bytes: int


@dataclass(frozen=True)
class JoinReport:
    """What a join wrote."""

    binaries: List[JoinedBinary]
    notes: List[Note]
    stripped: Optional[Stripped] = None


@dataclass(frozen=True)
class Relinked:
    """One binary, and where it now looks."""

    path: Path
    search_paths: List[str]
    shim: Optional[Path]


@dataclass(frozen=True)
class RelinkReport:
    """What relinking changed."""

    binaries: List[Relinked]
    notes: List[Note]


@dataclass(frozen=True)
class Normalized:
    """Whether one binary needed its program headers pinned."""

    path: Path
    needed: bool
    bytes_before: int
    bytes_after: int


@dataclass(frozen=True)
class Problem:
    """One reason why an install will not run."""

    path: Path
    target: Optional[str]
    cause: str
    """Such as ``not_built_for_gpu``, as ``allow`` takes it."""
    message: str
    hint: str
    tried: List[str]


@dataclass(frozen=True)
class CheckedBinary:
    """One split binary, and the GPUs that it loads on."""

    path: Path
    wrappers: int
    loads_on: List[str]


@dataclass(frozen=True)
class CheckReport:
    """Whether an install will run. It is true if it will."""

    ok: bool
    binaries: List[CheckedBinary]
    archives: int
    objects: int
    fat_binaries: int
    databases: int
    wheels: int
    problems: List[Problem]
    notes: List[Note]

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class ScannedFile:
    """One file or link."""

    path: Path
    """From the root of the scan."""
    kind: str
    """``bundled``, ``database``, ``symlink`` or ``opaque``."""
    targets: List[str]
    bytes: Dict[str, int]
    """What each target costs."""
    format: Optional[str] = None
    """The kind of database, or such as ``archive`` or ``not_examined``."""


@dataclass(frozen=True)
class ScanReport:
    """What a tree holds."""

    files: List[ScannedFile]
    notes: List[Note]


@dataclass(frozen=True)
class FileSize:
    """One file with GPU code."""

    path: Path
    bytes: int
    code_bytes: int


@dataclass(frozen=True)
class Share:
    """The bytes of one target, section or kernel."""

    name: str
    bytes: int
    count: int


@dataclass(frozen=True)
class SizeReport:
    """Where the bytes go, largest first."""

    code_bytes: int
    files: List[FileSize]
    targets: List[Share]
    sections: List[Share]
    kernels: List[Share]
    notes: List[Note]


@dataclass(frozen=True)
class KernelCost:
    """What one kernel takes."""

    code_size: int
    sgpr_count: int
    vgpr_count: int
    agpr_count: int
    lds: int
    scratch: int


@dataclass(frozen=True)
class KernelChange:
    """A kernel that came, went or changed."""

    target: str
    name: str
    demangled: str
    before: Optional[KernelCost]
    after: Optional[KernelCost]


@dataclass(frozen=True)
class DiffReport:
    """How two builds differ."""

    changes: List[KernelChange]
    unchanged: int
    added_targets: List[str]
    removed_targets: List[str]
    notes: List[Note]


@dataclass(frozen=True)
class ListedObject:
    """One code object."""

    key: str
    target: str
    size: int
    file: Path


@dataclass(frozen=True)
class ListReport:
    """The code objects of a file or tree. Only an archive has a group and a family."""

    group: Optional[str]
    family: Optional[str]
    objects: List[ListedObject]
    notes: List[Note]


@dataclass(frozen=True)
class Argument:
    """One argument of a kernel."""

    offset: int
    size: int
    value_kind: str
    name: Optional[str]
    type_name: Optional[str]
    address_space: Optional[str]


@dataclass(frozen=True)
class Kernel:
    """One kernel, under the names of its code object's metadata."""

    name: str
    symbol: str
    kind: str
    sgpr_count: int
    vgpr_count: int
    agpr_count: int
    group_segment_fixed_size: int
    private_segment_fixed_size: int
    kernarg_segment_size: int
    kernarg_segment_align: int
    wavefront_size: int
    max_flat_workgroup_size: int
    args: List[Argument]
    code_size: int


@dataclass(frozen=True)
class ObjectKernels:
    """The kernels of one code object."""

    key: str
    target: str
    kernels: List[Kernel]


@dataclass(frozen=True)
class KernelsReport:
    """The kernels of a file or tree."""

    objects: List[ObjectKernels]
    notes: List[Note]


@dataclass(frozen=True)
class ExtractReport:
    """The files that were written."""

    files: List[Path]
    notes: List[Note]
    stripped: Optional[Stripped] = None


@dataclass(frozen=True)
class Unbundled:
    """The entries of one input."""

    input: Path
    folder: Path
    files: List[Path]


@dataclass(frozen=True)
class PlacedKernel:
    """The addresses of one kernel."""

    name: str
    descriptor: int
    entry: int


@dataclass(frozen=True)
class PlaceReport:
    """An image that was written."""

    key: str
    target: str
    base: int
    size: int
    kernels: List[PlacedKernel]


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

    index: int
    name: str
    target: str
    objects: List[LoadedObject]
    skipped: List[str]
    errors: List[str]


@dataclass(frozen=True)
class LoadReport:
    """Whether code loads on the GPUs present. It is true if it does."""

    ok: bool
    runtime: str
    start_ms: float
    shut_down_ms: float
    gpus: List[LoadedGpu]

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class DoctorReport:
    """Facts about this machine. Each part also has a ``trail`` of findings and hints."""

    driver: Dict[str, Any]
    hip: Dict[str, Any]
    hsa: Dict[str, Any]
    roctx: Dict[str, Any]
    variables: Dict[str, Any]


@dataclass(frozen=True)
class HotRange:
    """Addresses with many faults and migrations."""

    pid: int
    start: int
    end: int
    faults: int
    migrations: int
    bytes: int


@dataclass(frozen=True)
class Anomalies:
    """Counts of what in a log did not fit."""

    lone_starts: int
    lone_ends: int
    repeated_starts: int
    undefined_nodes: int
    unknown_nodes: int
    unknown_events: int
    malformed_lines: int
    first_malformed_line: Optional[int]


@dataclass(frozen=True)
class OperatorCost:
    """What fell inside one operator or scope, and inside no other within it."""

    name: str
    """The markers from the outermost scope down to it."""
    loads: int
    load_ns: int
    faults: int
    fault_ns: int
    migrations: int
    migration_ns: int
    bytes: int


@dataclass(frozen=True)
class Summary:
    """What a trace adds up to."""

    faults: int
    fault_ns: int
    migrations: int
    failed_migrations: int
    bytes_to_gpu: int
    bytes_to_cpu: int
    bytes_to_unknown: int
    evictions: int
    eviction_ns: int
    rescheduled_restores: int
    unmaps: int
    dropped_events: int
    load_ranges: int
    notices: Dict[str, int]
    hottest: List[HotRange]
    anomalies: Anomalies
    other_processes: Dict[int, int] = field(default_factory=dict)
    scopes: int = 0
    operators: List[OperatorCost] = field(default_factory=list)
    """Those that lost most time to loads, faults and migrations, worst first."""


@dataclass(frozen=True)
class Trace:
    """The files that a log became."""

    perfetto: Path
    database: Path
    summary: Summary
