//! The HIP runtime that a program would get, and what it can load.

use kpack_install::HipRuntime;

use super::section::Section;

pub(super) fn examine() -> Section {
    let mut section = Section::default();
    let runtime = HipRuntime::installed();
    section.fact("library", runtime.as_ref().map(|runtime| runtime.path.display().to_string()));
    section.fact("version", runtime.as_ref().map(HipRuntime::version_text));
    section.fact("reads_archives", runtime.as_ref().map(|runtime| runtime.reads_archives));
    section.fact("compressed_bundles", runtime.as_ref().map(HipRuntime::compressed_bundles));
    let Some(runtime) = runtime else {
        section.miss(
            "no HIP runtime was found",
            "install one, or set ROCM_PATH; a program may also bring its own",
        );
        return section;
    };
    section.ok(format_args!("{} is HIP {}", runtime.path.display(), runtime.version_text()));
    if runtime.reads_archives {
        section.ok("it reads archives, so it runs every split binary");
    } else {
        let hint = "split with --any-hip, run `kpack relink --any-hip`, or preload libkpack_hip.so";
        section.note("it does not read archives, so a split binary needs the shim", Some(hint));
    }
    match &runtime.compressed_bundles()[..] {
        [] => section.note("it reads no compressed bundles", None),
        [.., newest] => {
            section.ok(format_args!("it reads compressed bundles up to version {newest}"))
        }
    }
    section
}
