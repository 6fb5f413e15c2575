//! The rewrites. Each matches only patterns on which ORT was seen to give the same bits with and
//! without it, and `tests/e2e/onnxruntime-differential.test.mjs` has a case for each.

pub mod branch;
pub mod columns;
pub mod fusions;
pub mod last_logits;
pub mod tables;
pub mod tied;

use serde::Serialize;

/// What a pass made of one candidate.
#[derive(Serialize, Debug)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub rewrite: &'static str,
    /// The weight or output.
    pub subject: String,
    /// `None` if the rewrite applies.
    pub why_not: Option<String>,
}

impl Finding {
    fn of<T>(rewrite: &'static str, subject: &str, outcome: &Result<T, String>) -> Self {
        Self {
            rewrite,
            subject: subject.into(),
            why_not: outcome.as_ref().err().cloned(),
        }
    }
}
