//! What makes a host wheel a variant wheel, as PEP 817 and PEP 825 draft it.

use serde_json::json;

/// The draft that has providers, as variantlib names it.
const SCHEMA: &str = "https://variants-schema.wheelnext.dev/v0.2.0.json";

/// A GPU as the value of a property, which cannot hold a hyphen.
fn value(gpu: &str) -> String {
    gpu.replace('-', "_")
}

/// The `variant.json`. A wheel is exactly one variant, which here suits any of these GPUs.
pub(super) fn document<'a>(label: &str, gpus: impl Iterator<Item = &'a str>) -> String {
    let mut values = Vec::from_iter(gpus.map(value));
    values.sort();
    let document = json!({
        "$schema": SCHEMA,
        "providers": {"amd": {
            "plugin-api": "rocm_bootstrap.variant_provider:AMDVariantPlugin",
            "requires": ["rocm-bootstrap"],
        }},
        "default-priorities": {"namespace": ["amd"]},
        "variants": {label: {"amd": {"gfx_arch": values}}},
    });
    format!("{document:#}\n")
}
