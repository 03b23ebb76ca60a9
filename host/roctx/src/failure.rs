//! Why a build failed, and what to do about it.

use std::fmt;

const TAIL_LINES: usize = 20;

struct KnownCause {
    /// Any of these in a tool's output, in lower case, stands for it.
    phrases: &'static [&'static str],
    reason: &'static str,
    hint: &'static str,
}

/// The first match wins.
const CAUSES: [KnownCause; 6] = [
    KnownCause {
        phrases: &["cmake_make_program", "could not create named generator"],
        reason: "CMake found no build tool",
        hint: "install make, and unset CMAKE_GENERATOR",
    },
    KnownCause {
        phrases: &[
            "cmake_cxx_compiler",
            "environment variable cxx",
            "not able to compile a simple",
        ],
        reason: "there is no working C++ compiler",
        hint: "install g++ or clang, or set CXX",
    },
    KnownCause {
        phrases: &["or higher is required"],
        reason: "CMake is too old",
        hint: "set CMAKE to a newer one",
    },
    KnownCause {
        phrases: &["recompile with -fpic"],
        reason: "the static roctx is not position-independent",
        hint: "build roctx with CMAKE_POSITION_INDEPENDENT_CODE=ON",
    },
    KnownCause {
        phrases: &["could not find torch", "torch_dir"],
        reason: "CMake found no usable libtorch",
        hint: "install a torch that has its C++ headers, for the Python that is running",
    },
    KnownCause {
        phrases: &["rocprofiler-sdk-roctx", "roctx.h"],
        reason: "CMake found no usable roctx",
        hint: "set ROCM_PATH (default /opt/rocm) or CMAKE_PREFIX_PATH to a ROCm that has roctx",
    },
];

/// A failed build. It displays as the text of the file that records it.
#[derive(Debug, PartialEq)]
pub(super) struct BuildFailure {
    /// `configure`, `build`, `missing` or `load`.
    pub kind: String,
    pub reason: String,
    pub hint: String,
    pub output: String,
}

impl BuildFailure {
    pub fn new(kind: &str, reason: &str, output: &str) -> Self {
        let lines: Vec<_> = output.trim_end().lines().collect();
        Self {
            kind: kind.into(),
            reason: reason.into(),
            hint: "fix what that file reports".into(),
            output: lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"),
        }
    }

    /// A run of CMake that failed, explained by its standard error.
    pub fn of_cmake(step: &str, stderr: &str) -> Self {
        // CMake wraps its messages, so a phrase may span lines.
        let text = Vec::from_iter(stderr.split_ascii_whitespace()).join(" ").to_ascii_lowercase();
        match CAUSES.iter().find(|cause| cause.phrases.iter().any(|phrase| text.contains(phrase))) {
            Some(&KnownCause { reason, hint, .. }) => {
                Self { hint: hint.into(), ..Self::new(step, reason, stderr) }
            }
            None => Self::new(step, "CMake reported an error", stderr),
        }
    }

    /// Reads such a file. A damaged one still stands for a failure.
    pub fn parse(record: &str) -> Self {
        let (head, output) = record.split_once("\n\n").unwrap_or((record, ""));
        let field = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let kind = field("kind: ");
        let reason = field("reason: ");
        let mut failure =
            Self::new(kind.unwrap_or("unknown"), reason.unwrap_or("no reason was kept"), output);
        if let Some(hint) = field("hint: ") {
            failure.hint = hint.into();
        }
        failure
    }
}

impl fmt::Display for BuildFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, reason, hint, output } = self;
        writeln!(f, "tier: jit\nkind: {kind}\nreason: {reason}\nhint: {hint}\n\n{output}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_gives_a_reason_and_a_hint_in_any_letter_case() {
        for (stderr, reason, hint) in [
            ("Could not find ROCPROFILER-SDK-ROCTX", "roctx", "ROCM_PATH"),
            ("COULD NOT FIND TORCH", "libtorch", "torch"),
            ("set Torch_DIR to a directory", "libtorch", "torch"),
            ("fatal error: roctx.h: No such file", "roctx", "/opt/rocm"),
            ("No\n  CMAKE_CXX_COMPILER could be found.", "compiler", "g++ or clang"),
            ("librocprofiler-sdk-roctx.a: recompile with -fPIC", "position", "POSITION"),
            ("CMake 3.16 or higher is required.", "too old", "CMAKE"),
            ("no \"Ninja\". CMAKE_MAKE_PROGRAM is not set", "build tool", "install make"),
            ("ninja: build stopped", "an error", "fix"),
            ("", "an error", "fix"),
        ] {
            let failure = BuildFailure::of_cmake("build", stderr);
            assert!(failure.reason.contains(reason) && failure.hint.contains(hint), "{failure}");
            assert!(!(failure.reason + &failure.hint).to_lowercase().contains("ninja"));
        }
    }

    #[test]
    fn record_keeps_the_last_twenty_lines_and_a_cause_from_before_them() {
        let noise: Vec<_> = (0..30).map(|line| format!("kind: {line}")).collect();
        let failure = BuildFailure::of_cmake("build", &format!("roctx.h\n{}\n", noise.join("\n")));
        assert_eq!(failure.output, noise[10..].join("\n"));
        assert!(failure.hint.contains("ROCM_PATH"));
        assert_eq!(BuildFailure::parse(&failure.to_string()), failure);
        assert_eq!(BuildFailure::parse("").kind, "unknown");
    }
}
