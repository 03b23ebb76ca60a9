//! Damaged input, input past the limits, and commands that are interrupted.

mod damage;
mod dense;
mod faults;
mod fuzz_findings;
mod limits;
mod random_trees;
mod threads;
