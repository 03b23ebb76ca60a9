//! Rewriting ELF and PE files, and running the results.

mod elf_layouts;
mod elf_real;
mod elf_refusals;
mod elf_tools;
mod hip_programs;
mod marker_length;
mod odd_programs;
mod pe;
mod real_inputs;
mod relink;
mod structure;
mod windows;
