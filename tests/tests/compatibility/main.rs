//! What must keep working with AMD's tools, and for users of our releases.

mod expected_output;
mod peer;
mod peer_fixtures;
mod released_files;
mod released_names;
