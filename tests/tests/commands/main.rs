//! What each command that needs no GPU does with archives, trees, artifacts and wheels.

mod artifacts;
mod basics;
mod check_gpus;
mod guard;
mod kernel_commands;
mod library;
mod maintenance;
mod scanner;
mod splitting;
mod stamps;
mod wheel;
mod wheel_real;
mod wheel_refusals;
