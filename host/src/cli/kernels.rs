//! `kpack kernels`

use std::path::PathBuf;

use kpack_base::Result;
use kpack_core::code_object::{Argument, CodeObject, Kernel};
use serde_json::{Value, json};

use super::contents::{Filter, Object};
use super::terminal;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A code object, an archive, a bundle, a fat or split binary, or a directory of them
    path: PathBuf,
    #[command(flatten)]
    filter: Filter,
    /// Print an array with one object per kernel
    #[arg(long)]
    json: bool,
}

fn kernel_json(object: &Object<'_>, kernel: &Kernel<'_>) -> Value {
    let argument = |argument: Argument<'_>| {
        json!({
            "offset": argument.offset,
            "size": argument.size,
            "value_kind": argument.value_kind,
            "name": argument.name,
            "type_name": argument.type_name,
            "address_space": argument.address_space,
        })
    };
    json!({
        "key": object.key,
        "target": object.target,
        "name": kernel.name,
        "symbol": kernel.symbol,
        "kind": kernel.kind,
        "sgpr_count": kernel.sgpr_count,
        "vgpr_count": kernel.vgpr_count,
        "agpr_count": kernel.agpr_count,
        "group_segment_fixed_size": kernel.group_size,
        "private_segment_fixed_size": kernel.private_size,
        "kernarg_segment_size": kernel.kernarg_size,
        "kernarg_segment_align": kernel.kernarg_alignment,
        "wavefront_size": kernel.wavefront_size,
        "max_flat_workgroup_size": kernel.max_workgroup_size,
        "args": kernel.arguments().map(argument).collect::<Value>(),
    })
}

/// Such as `f32:4, global_buffer:8 (+13 hidden)`.
fn signature(kernel: &Kernel<'_>) -> String {
    let (hidden, own): (Vec<_>, Vec<_>) =
        kernel.arguments().partition(|argument| argument.value_kind.starts_with("hidden_"));
    let describe =
        |it: &Argument<'_>| format!("{}:{}", it.type_name.unwrap_or(it.value_kind), it.size);
    let own = own.iter().map(describe).collect::<Vec<_>>().join(", ");
    if hidden.is_empty() { own } else { format!("{own} (+{} hidden)", hidden.len()) }
}

fn kernel_table<'a>(kernels: impl Iterator<Item = Kernel<'a>>) -> String {
    let heading =
        ["kernel", ">SGPRs", ">VGPRs", ">LDS", ">scratch", ">kernarg", ">wave", "arguments"];
    let rows = kernels.map(|it| {
        let numbers = [
            it.sgpr_count,
            it.vgpr_count,
            it.group_size,
            it.private_size,
            it.kernarg_size,
            it.wavefront_size,
        ];
        let [sgprs, vgprs, lds, scratch, kernarg, wave] = numbers.map(|number| number.to_string());
        [it.name.to_owned(), sgprs, vgprs, lds, scratch, kernarg, wave, signature(&it)]
    });
    terminal::table(heading, rows)
}

pub(super) fn run(arguments: Arguments) -> Result<()> {
    // A large library has a million kernels, so even the JSON is printed as it comes.
    let mut printed = 0;
    arguments.filter.visit(&arguments.path, |object| {
        let bytes = (object.read)()?;
        let metadata = match CodeObject::parse(&bytes).and_then(|code| code.metadata()) {
            Ok(metadata) => metadata,
            Err(_) if object.target.contains("spirv") => {
                terminal::note(format_args!(
                    "{} for {} is not compiled yet",
                    object.key, object.target
                ));
                return Ok(());
            }
            Err(error) => return Err(object.blame(error.into())),
        };
        if !arguments.json {
            let (key, target, table) =
                (object.key, object.target, kernel_table(metadata.kernels()));
            return terminal::print(format_args!("{key} for {target}\n{table}\n"));
        }
        metadata.kernels().try_for_each(|kernel| {
            printed += 1;
            let lead = if printed == 1 { '[' } else { ',' };
            terminal::print(format_args!("{lead}{}", kernel_json(&object, &kernel)))
        })
    })?;
    if arguments.json { terminal::print(if printed == 0 { "[]" } else { "]" }) } else { Ok(()) }
}
