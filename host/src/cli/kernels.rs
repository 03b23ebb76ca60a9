//! `kpack kernels`

use std::path::PathBuf;

use kpack_base::Result;

use super::terminal;
use crate::ops::{self, ArgumentInfo, KernelInfo, KernelsOptions};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Any file with GPU code, a wheel, or a directory
    path: PathBuf,
    #[command(flatten)]
    options: KernelsOptions,
    /// Print an array with one object per kernel
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct KernelRow<'a> {
    key: &'a str,
    target: &'a str,
    #[serde(flatten)]
    kernel: &'a KernelInfo<'a>,
}

/// Such as `f32:4, global_buffer:8 (+13 hidden)`.
fn signature(kernel: &KernelInfo<'_>) -> String {
    let (hidden, own): (Vec<_>, Vec<_>) =
        kernel.args.iter().partition(|argument| argument.value_kind.starts_with("hidden_"));
    let describe = |argument: &ArgumentInfo<'_>| {
        format!("{}:{}", argument.type_name.unwrap_or(argument.value_kind), argument.size)
    };
    let own = own.into_iter().map(describe).collect::<Vec<_>>().join(", ");
    if hidden.is_empty() { own } else { format!("{own} (+{} hidden)", hidden.len()) }
}

fn kernel_table(kernels: &[KernelInfo<'_>]) -> String {
    let heading = [
        "kernel",
        ">code",
        ">SGPRs",
        ">VGPRs",
        ">LDS",
        ">scratch",
        ">kernarg",
        ">wave",
        "arguments",
    ];
    // Scripts read symbols. On a terminal, a name in the source also shows the arguments.
    let is_for_people = terminal::width().is_some();
    let heading = heading.map(|title| {
        if is_for_people
            && title == "arguments"
            && kernels.iter().all(|kernel| kernel.name.starts_with("_Z"))
        {
            ""
        } else {
            title
        }
    });
    let rows = kernels.iter().map(|kernel| {
        [
            if is_for_people { kernel.demangled() } else { kernel.name.to_owned() },
            kernel.code_size.to_string(),
            kernel.sgpr_count.to_string(),
            kernel.vgpr_count.to_string(),
            kernel.group_segment_fixed_size.to_string(),
            kernel.private_segment_fixed_size.to_string(),
            kernel.kernarg_segment_size.to_string(),
            kernel.wavefront_size.to_string(),
            if heading[8].is_empty() { String::new() } else { signature(kernel) },
        ]
    });
    terminal::fitted_table(heading, rows.collect())
}

pub(super) fn run(Arguments { path, mut options, json }: Arguments) -> Result<()> {
    // On a terminal the tables themselves show that it moves on, and a bar would garble them.
    options.progress = if terminal::width().is_some() {
        terminal::progress().only_cancelling()
    } else {
        terminal::progress()
    };
    // A large library has a million kernels, so even the JSON is printed as it comes.
    let mut is_array_open = false;
    let notes = ops::kernels(&path, &options, |object| {
        if !json {
            return terminal::print(format_args!(
                "{} for {}\n{}\n",
                object.key,
                object.target,
                kernel_table(&object.kernels)
            ));
        }
        for kernel in &object.kernels {
            let fields =
                terminal::json_line(&KernelRow { key: object.key, target: object.target, kernel })?;
            let lead = if is_array_open { ',' } else { '[' };
            is_array_open = true;
            terminal::print(format_args!("{lead}{fields}"))?;
        }
        Ok(())
    })?;
    terminal::notes(&notes);
    if json {
        terminal::print(if is_array_open { "]" } else { "[]" })?;
    }
    Ok(())
}
