//! Splitting a Python wheel into a host wheel and one wheel for each device.

mod devices;
mod layout;
mod metadata;
mod options;
mod record;
mod sink;
mod source;
mod split;
mod survey;

pub use options::{WheelFormat, WheelOptions};
pub use split::{WheelReport, plan_split_wheel, split_wheel};
