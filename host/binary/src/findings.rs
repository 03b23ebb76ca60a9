//! What verifying a binary finds.

/// What is wrong with a binary's structure.
#[derive(Debug, Default)]
pub struct Findings {
    /// What may keep it from loading.
    pub errors: Vec<String>,
    /// What may upset some tools or systems.
    pub warnings: Vec<String>,
}
