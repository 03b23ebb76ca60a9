//! What each command that needs no GPU does with archives, trees, artifacts and wheels.

mod artifacts;
mod basics;
mod check_gpus;
mod check_installs;
mod dense;
mod guard;
mod images;
mod installs;
mod kernel_commands;
mod library;
mod maintenance;
mod other_forms;
mod pages;
mod random_installs;
mod reach;
mod scanner;
mod sizes;
mod slimming;
mod splitting;
mod stamps;
mod stripping;
mod wheel;
mod wheel_real;
mod wheel_refusals;
mod wheel_release;
