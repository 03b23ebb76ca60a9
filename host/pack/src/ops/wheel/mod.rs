//! Splitting a Python wheel into a host wheel and one wheel for each device.

mod devices;
mod layout;
mod metadata;
mod options;
mod split;
mod survey;

pub use options::WheelOptions;

pub use crate::wheel_file::sink::WheelFormat;
pub use split::{WheelReport, plan_split_wheel, split_wheel};
