//! What happens when a program runs: the C API, code objects, dispatch, HSA, roctx and tracing.

mod c_api;
mod code_objects;
mod code_objects_newer;
mod code_objects_real;
mod dispatch;
mod doctor;
mod hsa;
mod loading;
mod loading_odd_installs;
mod other_builds;
mod placement;
mod roctx;
mod roctx_c_library;
mod roctx_jit;
mod tracing;
mod tracing_operators;
