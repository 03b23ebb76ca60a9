//! Comparing our reading of a code object's metadata with `llvm-readelf --notes`.
//!
//! Both sides become a flat list of fields, in the sorted order in which LLVM prints them.

use std::fs;

use kpack_core::code_object::{Argument, CodeObject, Kernel};

use crate::product::scratch;
use crate::run::Run;
use crate::tools::tool;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value<'a> {
    Number(u32),
    Text(&'a str),
}
use Value::{Number, Text};

type Field<'a> = (&'a str, Value<'a>);

/// Panics unless the target, the kernels and their arguments are what llvm-readelf prints.
pub fn assert_metadata_matches_readelf(file: &[u8]) {
    let metadata = CodeObject::parse(file).and_then(|it| it.metadata()).expect("it has metadata");
    let mut ours = Vec::new();
    metadata.kernels().for_each(|kernel| push_kernel(&mut ours, &kernel));
    ours.push(("amdhsa.target", Text(metadata.target())));

    let dir = scratch();
    fs::write(dir.path().join("object"), file).expect("the object is written");
    let printed = tool("llvm-readelf").current_dir(&dir).args(["--notes", "object"]).succeeds();
    let mut theirs = printed.lines().filter_map(parse_field).filter(is_stated);
    for (index, field) in ours.into_iter().filter(is_stated).enumerate() {
        assert_eq!(Some(field), theirs.next(), "field {index}");
    }
    assert_eq!(theirs.next(), None);
}

/// A default may be printed or left out.
fn is_stated(field: &Field<'_>) -> bool {
    !matches!(
        field,
        (".agpr_count", Number(0))
            | (".kind", Text("normal"))
            | (".uses_dynamic_stack", Text("false"))
    )
}

fn push_kernel<'a>(fields: &mut Vec<Field<'a>>, kernel: &Kernel<'a>) {
    fields.push((".agpr_count", Number(kernel.agpr_count)));
    kernel.arguments().for_each(|argument| push_argument(fields, argument));
    fields.extend([
        (".group_segment_fixed_size", Number(kernel.group_size)),
        (".kernarg_segment_align", Number(kernel.kernarg_alignment)),
        (".kernarg_segment_size", Number(kernel.kernarg_size)),
        (".kind", Text(kernel.kind)),
        (".max_flat_workgroup_size", Number(kernel.max_workgroup_size)),
        (".name", Text(kernel.name)),
        (".private_segment_fixed_size", Number(kernel.private_size)),
        (".sgpr_count", Number(kernel.sgpr_count)),
        (".symbol", Text(kernel.symbol)),
        (".uses_dynamic_stack", Text(if kernel.uses_dynamic_stack { "true" } else { "false" })),
        (".vgpr_count", Number(kernel.vgpr_count)),
        (".wavefront_size", Number(kernel.wavefront_size)),
    ]);
}

fn push_argument<'a>(fields: &mut Vec<Field<'a>>, argument: Argument<'a>) {
    fields.extend(argument.address_space.map(|space| (".address_space", Text(space))));
    fields.extend(argument.name.map(|name| (".name", Text(name))));
    fields.extend([(".offset", Number(argument.offset)), (".size", Number(argument.size))]);
    fields.extend(argument.type_name.map(|name| (".type_name", Text(name))));
    fields.push((".value_kind", Text(argument.value_kind)));
}

/// One `key: value` line of YAML, if it is a field that is compared.
fn parse_field(line: &str) -> Option<Field<'_>> {
    let (key, value) = line.split_once(':')?;
    let key = key.trim_ascii_start();
    let value = value.trim_ascii_start();
    let key = key.strip_prefix("- ").unwrap_or(key);
    match key {
        ".offset"
        | ".size"
        | ".agpr_count"
        | ".sgpr_count"
        | ".vgpr_count"
        | ".wavefront_size"
        | ".group_segment_fixed_size"
        | ".private_segment_fixed_size"
        | ".kernarg_segment_align"
        | ".kernarg_segment_size"
        | ".max_flat_workgroup_size" => Some((key, Number(value.parse().expect("a number")))),
        ".value_kind"
        | ".address_space"
        | ".name"
        | ".type_name"
        | ".symbol"
        | ".kind"
        | ".uses_dynamic_stack"
        | "amdhsa.target" => {
            // LLVM tags text that YAML would take for something else, such as `n` and `y`.
            Some((key, Text(value.strip_prefix("!str ").unwrap_or(value).trim_matches('\''))))
        }
        _ => None,
    }
}
