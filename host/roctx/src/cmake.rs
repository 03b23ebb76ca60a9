//! Building a library with CMake.

use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use super::failure::BuildFailure;
use super::options::SWITCH_VARIABLE;
use super::sources::Sources;
use super::{Options, trust};

/// A child that used kpack would wait for our lock, and a profiler would trace the compiler.
const NOT_INHERITED: [&str; 3] = [SWITCH_VARIABLE, "LD_PRELOAD", "ROCP_TOOL_LIBRARIES"];

/// The program at that path, or of that name on `PATH`.
pub(super) fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return path::absolute(program).ok().filter(|path| trust::is_program(path));
    }
    kpack_base::env::path_list("PATH")
        .iter()
        .map(|folder| folder.join(program))
        .find(|path| trust::is_program(path))
}

/// Builds in `folder`, which is empty, and gives the library's path.
///
/// The outer error is one that says nothing about the next attempt, such as Ctrl-C.
pub(super) fn build(
    cmake: &Path,
    options: &Options,
    sources: &Sources,
    folder: &Path,
) -> io::Result<Result<PathBuf, BuildFailure>> {
    let source_folder = folder.join("source");
    fs::create_dir(&source_folder)?;
    for file in &sources.files {
        fs::write(source_folder.join(file.name), &file.bytes)?;
    }
    let mut configure = Command::new(cmake);
    let mut build = Command::new(cmake);
    configure.arg("-S").arg(source_folder).arg("-B").arg(folder);
    configure.arg(format!("-DKPACK_ROCTX_TAG={}", sources.tag)).arg("-DCMAKE_BUILD_TYPE=Release");
    configure.args(&options.cmake_arguments);
    build.arg("--build").arg(folder);
    for (step, mut command) in [("configure", configure), ("build", build)] {
        for name in NOT_INHERITED {
            command.env_remove(name);
        }
        let output = command.stdin(Stdio::null()).output().map_err(|error| {
            io::Error::other(format!("{} did not run: {error}", cmake.display()))
        })?;
        // Some build tools report the compiler's errors on standard output.
        let errors = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
        match output.status.code() {
            Some(0) => {}
            Some(_) => {
                return Ok(Err(BuildFailure::of_cmake(step, &String::from_utf8_lossy(errors))));
            }
            None => return Err(io::Error::other(format!("{} was killed", cmake.display()))),
        }
    }
    let library = folder.join(sources.library_name());
    if !library.is_file() {
        let reason = format!("CMake succeeded but made no {}", sources.project.noun);
        let output = format!("{} is missing", library.display());
        return Ok(Err(BuildFailure::new("missing", &reason, &output)));
    }
    Ok(Ok(library))
}
