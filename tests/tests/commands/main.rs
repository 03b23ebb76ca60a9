//! What each command that needs no GPU does with archives, trees, artifacts and wheels.

mod artifacts;
mod basics;
mod kernel_commands;
mod maintenance;
mod scanner;
mod splitting;
mod wheel;
mod wheel_real;
mod wheel_refusals;
