//! Host binaries: finding their GPU code, and rewriting them without it.
