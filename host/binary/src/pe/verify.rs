//! Faults in a PE file's structure.

use kpack_base::Result;
use kpack_base::input::Input;
use object::pe::{
    IMAGE_DIRECTORY_ENTRY_BASERELOC, IMAGE_DIRECTORY_ENTRY_EXPORT, IMAGE_DIRECTORY_ENTRY_IMPORT,
};

use super::headers::{Pe, field};
use crate::findings::Findings;
use crate::ranges::overlapping;

/// `None` if it is not a PE file.
pub(crate) fn verify(input: &Input) -> Result<Option<Findings>> {
    let errors = match Pe::read(input)? {
        Some(pe) => errors(&pe, input.len()),
        None if Pe::find(input)?.is_some() => vec!["its headers are cut short".into()],
        None => return Ok(None),
    };
    Ok(Some(Findings { errors, warnings: Vec::new() }))
}

pub(super) fn errors(pe: &Pe, file_len: u64) -> Vec<String> {
    let mut errors = Vec::new();
    let alignment = pe.get(field::FILE_ALIGNMENT);
    if !alignment.is_power_of_two() {
        errors.push(format!("FileAlignment, {alignment}, is not a power of two"));
    }
    for (a, b) in
        overlapping(pe.sections.iter().map(|section| (&section.name, section.raw.clone())))
    {
        errors.push(format!("sections {a} and {b} overlap in the file"));
    }
    for section in &pe.sections {
        let name = &section.name;
        let raw = &section.raw;
        if !raw.is_empty() && raw.end > file_len {
            errors.push(format!("section {name} runs past the end of the file"));
        }
        if !raw.is_empty() && alignment.is_power_of_two() && raw.start % alignment != 0 {
            errors.push(format!("section {name} does not start at a multiple of FileAlignment"));
        }
        if section.addresses.end > pe.get(field::IMAGE_SIZE) {
            errors.push(format!("SizeOfImage is too small for section {name}"));
        }
    }
    for (name, index) in [
        ("export", IMAGE_DIRECTORY_ENTRY_EXPORT),
        ("import", IMAGE_DIRECTORY_ENTRY_IMPORT),
        ("relocation", IMAGE_DIRECTORY_ENTRY_BASERELOC),
    ] {
        let directory = pe.directory(index);
        let is_mapped =
            pe.sections.iter().any(|section| section.addresses.contains(&directory.start));
        if !directory.is_empty() && !is_mapped {
            errors.push(format!("the {name} directory is in no section"));
        }
    }
    errors
}
