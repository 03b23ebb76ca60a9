//! What must keep working with AMD's tools, and for users of our releases.

mod peer;
mod peer_fixtures;
