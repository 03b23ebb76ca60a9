# Written by `cargo xtask bindings` from the Rust types. Do not edit.
"""The types of each operation's keywords."""

from typing import Mapping, TypedDict

from ._types import AnyPath, Listener, Names, Required

ArtifactOptions = TypedDict("ArtifactOptions", {"databases": "Names", "host_target": "str",
    "targets": "Names", "compression": "str", "level": "int | None", "plain": "bool",
    "strip_debug": "bool", "debug_dir": "AnyPath | None", "jobs": "int", "drop_signature": "bool",
    "any_hip": "bool", "shim": "AnyPath | None", "keep_databases": "bool", "keep_going": "bool",
    "force": "bool", "progress": "Listener"}, total=False)
CheckOptions = TypedDict("CheckOptions", {"targets": "Names", "programs": "Names", "allow": "Names",
    "jobs": "int", "progress": "Listener"}, total=False)
CreateOptions = TypedDict("CreateOptions", {"group": "str | None", "family": "str | None",
    "manifest": "AnyPath | None", "prefix": "str", "compression": "str", "level": "int | None",
    "plain": "bool", "strip_debug": "bool", "jobs": "int", "force": "bool",
    "progress": "Listener"}, total=False)
DiffOptions = TypedDict("DiffOptions", {"targets": "Names", "fail_on": "str | None",
    "max_growth": "str | None", "progress": "Listener"}, total=False)
ExtractOptions = TypedDict("ExtractOptions", {"key": "str | None", "targets": "Names",
    "kernel": "str | None", "strip_debug": "bool", "force": "bool",
    "progress": "Listener"}, total=False)
JoinOptions = TypedDict("JoinOptions", {"targets": "Names", "compress": "bool | int",
    "strip_debug": "bool", "drop_signature": "bool", "force": "bool",
    "progress": "Listener"}, total=False)
KernelsOptions = TypedDict("KernelsOptions", {"key": "str | None", "targets": "Names",
    "name": "str | None", "progress": "Listener"}, total=False)
ListOptions = TypedDict("ListOptions", {"targets": "Names", "progress": "Listener"}, total=False)
NormalizeOptions = TypedDict("NormalizeOptions", {"check": "bool",
    "progress": "Listener"}, total=False)
PackTreeOptions = TypedDict("PackTreeOptions", {"group": "Required[str]", "family": "Required[str]",
    "targets": "Names", "compression": "str", "level": "int | None", "plain": "bool",
    "strip_debug": "bool", "debug_dir": "AnyPath | None", "jobs": "int", "drop_signature": "bool",
    "any_hip": "bool", "shim": "AnyPath | None", "keep_databases": "bool", "keep_going": "bool",
    "force": "bool", "progress": "Listener"}, total=False)
PlaceOptions = TypedDict("PlaceOptions", {"key": "str | None", "target": "str | None",
    "base": "Required[int]", "define": "Mapping[str, int] | None", "force": "bool",
    "progress": "Listener"}, total=False)
PruneOptions = TypedDict("PruneOptions", {"yes": "bool", "jobs": "int",
    "progress": "Listener"}, total=False)
RecombineOptions = TypedDict("RecombineOptions", {"component": "str | None", "force": "bool",
    "progress": "Listener"}, total=False)
RelinkOptions = TypedDict("RelinkOptions", {"search_paths": "Names", "any_hip": "bool",
    "shim": "AnyPath | None", "drop_signature": "bool", "force": "bool",
    "progress": "Listener"}, total=False)
ScanOptions = TypedDict("ScanOptions", {"jobs": "int", "progress": "Listener"}, total=False)
SizeOptions = TypedDict("SizeOptions", {"targets": "Names", "force": "bool",
    "progress": "Listener"}, total=False)
SlimOptions = TypedDict("SlimOptions", {"output": "AnyPath | None", "yes": "bool",
    "programs": "Names", "compress": "bool | int", "pack": "bool", "smallest": "bool",
    "keep_databases": "bool", "shim": "AnyPath | None", "compression": "str", "level": "int | None",
    "strip_debug": "bool", "debug_dir": "AnyPath | None", "drop_signature": "bool", "jobs": "int",
    "force": "bool", "progress": "Listener"}, total=False)
SplitOptions = TypedDict("SplitOptions", {"name": "str | None", "archive_dir": "AnyPath | None",
    "per_target": "bool", "targets": "Names", "compression": "str", "level": "int | None",
    "plain": "bool", "strip_debug": "bool", "debug_dir": "AnyPath | None", "jobs": "int",
    "drop_signature": "bool", "any_hip": "bool", "shim": "AnyPath | None", "keep_databases": "bool",
    "keep_going": "bool", "force": "bool", "progress": "Listener"}, total=False)
UnbundleOptions = TypedDict("UnbundleOptions", {"target": "str | None", "skip_host": "bool",
    "force": "bool", "progress": "Listener"}, total=False)
UpdateOptions = TypedDict("UpdateOptions", {"remove": "Names", "targets": "Names",
    "remove_targets": "Names", "compression": "str | None", "level": "int | None", "plain": "bool",
    "strip_debug": "bool", "manifest": "AnyPath | None", "prefix": "str", "jobs": "int",
    "force": "bool", "progress": "Listener"}, total=False)
VerifyOptions = TypedDict("VerifyOptions", {"progress": "Listener"}, total=False)
WheelOptions = TypedDict("WheelOptions", {"device_package_prefix": "str | None",
    "overlay_root": "str | None", "device_requires_dist": "Names", "rocm_bootstrap": "bool",
    "output_format": "str", "databases": "Names | None", "generate_variant_wheel": "bool",
    "variant_label": "str", "tmp_dir": "AnyPath | None", "per_target": "bool", "targets": "Names",
    "compression": "str", "level": "int | None", "plain": "bool", "strip_debug": "bool",
    "debug_dir": "AnyPath | None", "jobs": "int", "drop_signature": "bool", "any_hip": "bool",
    "shim": "AnyPath | None", "keep_databases": "bool", "keep_going": "bool", "force": "bool",
    "progress": "Listener"}, total=False)
