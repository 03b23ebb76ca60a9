//! Writing an image, tar file or zip file whose unpacked tree has been changed.

mod edits;
mod layer;
mod layout;

pub(crate) use layer::rewrite_layers;
pub(crate) use layout::write_store;
