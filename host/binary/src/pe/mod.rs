//! Windows executables and DLLs. A split takes these steps:
//!
//! 1. The marker goes where the bundles began, with up to 4 KiB reserved, and that section is
//!    renamed. No header is added, so a full section table is no obstacle.
//! 2. Each wrapper is pointed at the marker. Its base relocation still applies.
//! 3. The rest of the section is cut from the file. It keeps its addresses, which read as zeros.
//! 4. The offsets of later sections, debug data and the COFF symbol table are lowered, appended
//!    data is kept, and `CheckSum` is computed anew.

mod checksum;
mod headers;
mod marker;
mod split;
mod verify;

pub(crate) use self::headers::Pe;
pub(crate) use self::marker::{plan_join, plan_relink};
pub(crate) use self::verify::verify;
