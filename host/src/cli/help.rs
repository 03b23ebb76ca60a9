//! The list of commands in `kpack --help`, grouped by job.

use std::fmt::Write as _;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Make it smaller", &["slim", "split", "wheel", "artifacts", "pack-tree", "prune"]),
    ("Find out whether it runs", &["check", "load", "doctor"]),
    ("Look inside", &["scan", "size", "diff", "list", "kernels", "extract", "unbundle"]),
    ("Edit archives and split binaries", &["create", "update", "relink", "join"]),
    ("Write runtimes and profile", &["place", "trace"]),
    ("Set up", &["completions"]),
];

/// Replaces clap's one list of subcommands.
pub(super) fn group_commands(command: clap::Command) -> clap::Command {
    let heading = command.get_styles().get_header();
    let literal = command.get_styles().get_literal();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (job, names) in GROUPS {
        let _ = writeln!(template, "\n{heading}{job}:{heading:#}");
        for name in names {
            let about = command.find_subcommand(name).and_then(clap::Command::get_about);
            let _ = writeln!(
                template,
                "  {literal}{name:12}{literal:#} {}",
                about.cloned().unwrap_or_default()
            );
        }
    }
    let _ = write!(
        template,
        "\n{heading}Options:{heading:#}\n{{options}}\n\n`kpack help COMMAND` tells more about a command."
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_in_one_group() {
        let mut grouped: Vec<_> =
            super::GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        let command = crate::cli::definition();
        let mut all: Vec<_> = command.get_subcommands().map(clap::Command::get_name).collect();
        grouped.sort_unstable();
        all.sort_unstable();
        assert_eq!(grouped, all);
    }
}
