//! Container images, and tar and zip files, as temporary trees.
//!
//! A tar or zip of an install is taken for an image with one layer, no whiteouts and no variables.

mod layer;
mod merged;
mod store;
mod stream;
mod tree;

pub use layer::{Attributes, Member, MemberKind};
pub use store::{Form, Image, Layer, Store};
pub use stream::{Compression, Hashing, LayerReader};
pub use tree::{Node, Unpacked};
