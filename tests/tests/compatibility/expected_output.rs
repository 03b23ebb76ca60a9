//! What each command prints, compared with the transcripts in `tests/expected`.
//!
//! In a transcript, a line that starts with `$` is a shell command, and the `out|`, `err|` and
//! `exit` lines after it are its results. `cargo xtask expected` writes the results again.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use kpack_tests::files::names;
use kpack_tests::product::{WRITE_EXPECTED, asset, build_dir, root, scratch};
use kpack_tests::run::Run;
use serde_json::Value;

/// Marks a note about the installed HIP, which differs from machine to machine.
const HIP_NOTE: &str = "HIP at ";

fn without_hip_notes_in_text(stderr: &str) -> String {
    let is_hip_note = |line: &str| line.starts_with("kpack: note: ") && line.contains(HIP_NOTE);
    stderr.split_inclusive('\n').filter(|line| !is_hip_note(line)).collect()
}

/// With `--json`, the notes are in the report.
fn without_hip_notes_in_json(stdout: &str) -> String {
    if stdout.contains(HIP_NOTE)
        && let Ok(mut report) = serde_json::from_str::<Value>(stdout)
    {
        for field in ["notes", "note_details"] {
            if let Some(Value::Array(notes)) = report.get_mut(field) {
                notes.retain(|note| !note.to_string().contains(HIP_NOTE));
            }
        }
        return format!("{report:#}\n");
    }
    stdout.to_owned()
}

fn quote(stream: &str, text: &str) -> String {
    let mut quoted = String::new();
    for line in text.split_terminator('\n') {
        let space = if line.is_empty() { "" } else { " " };
        quoted += &format!("{stream}|{space}{line}\n");
    }
    if !text.is_empty() && !text.ends_with('\n') {
        quoted += &format!("{stream}: no newline at the end\n");
    }
    quoted
}

/// Runs one command of a transcript in `dir`, and returns its result lines.
fn results(command: &str, dir: &Path) -> String {
    let path = env::join_paths([build_dir(), "/usr/bin".as_ref(), "/bin".as_ref()]).unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).current_dir(dir).env_clear().env("PATH", path).env("HOME", dir);
    let output = shell.output().unwrap();
    let text = |bytes: &[u8]| str::from_utf8(bytes).unwrap().replace(dir.to_str().unwrap(), "$PWD");
    let stdout = quote("out", &without_hip_notes_in_json(&text(&output.stdout)));
    let stderr = quote("err", &without_hip_notes_in_text(&text(&output.stderr)));
    let status = output.status.code().unwrap_or_else(|| panic!("{command}: {}", output.status));
    format!("{stdout}{stderr}exit {status}\n")
}

/// The transcript with fresh results. Its commands share one copy of the fixtures.
fn replay(transcript: &str) -> String {
    let scratch = scratch();
    let dir = scratch.path().canonicalize().unwrap();
    let fixtures = ["archives", "hip", "released", "windows"].map(asset);
    Command::new("cp").arg("-R").args(fixtures).arg(&dir).succeeds();

    let mut fresh = String::new();
    for line in transcript.lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            fresh += &format!("{line}\n{}", results(command, &dir));
        } else if line.is_empty() || line.starts_with('#') {
            fresh += &format!("{line}\n");
        }
    }
    fresh
}

/// Shows the first line that differs, with the command that it belongs to.
fn first_difference(name: &str, expected: &str, fresh: &str) -> String {
    let expected: Vec<_> = expected.lines().collect();
    let fresh: Vec<_> = fresh.lines().collect();
    let same = expected.iter().zip(&fresh).take_while(|(old, new)| old == new).count();
    let command = expected[..same].iter().rfind(|line| line.starts_with("$ ")).unwrap_or(&"");
    let old = expected.get(same).unwrap_or(&"(the end)");
    let new = fresh.get(same).unwrap_or(&"(the end)");
    format!("tests/expected/{name}:{}\n{command}\n- {old}\n+ {new}", same + 1)
}

#[test]
fn each_command_prints_what_its_transcript_says() {
    let folder = root().join("tests/expected");
    let transcripts = names(&folder);
    assert!(!transcripts.is_empty());
    let mut differences = Vec::new();
    for name in transcripts {
        let expected = fs::read_to_string(folder.join(&name)).unwrap();
        let fresh = replay(&expected);
        if env::var_os(WRITE_EXPECTED).is_some() {
            fs::write(folder.join(&name), fresh).unwrap();
        } else if fresh != expected {
            differences.push(first_difference(&name, &expected, &fresh));
        }
    }
    assert!(
        differences.is_empty(),
        "{}\n\nIf the change is intended, run `cargo xtask expected` and review the diff.",
        differences.join("\n\n")
    );
}

#[test]
fn only_notes_about_the_installed_hip_are_ignored() {
    let kept = "kpack: note: other\nkpack: error: HIP at /opt is broken\n";
    let printed = format!("kpack: note: the HIP at /opt is old\n{kept}");
    assert_eq!(without_hip_notes_in_text(&printed), kept);

    let report = r#"{"ok": true, "notes": ["the HIP at /opt is old", "other"]}"#;
    let kept = "{\n  \"ok\": true,\n  \"notes\": [\n    \"other\"\n  ]\n}\n";
    assert_eq!(without_hip_notes_in_json(report), kept);
}
