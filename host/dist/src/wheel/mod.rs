//! Splitting a Python wheel into a host wheel and one wheel for each device.

mod devices;
mod layout;
mod options;
mod report;
mod split;
mod survey;
mod variant;

pub use options::WheelOptions;

pub use kpack_pack::wheel_file::sink::WheelFormat;
pub use report::{WheelDownload, WheelReport, WheelSize};
pub use split::{plan_split_wheel, split_wheel};
