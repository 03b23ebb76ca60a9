//! The driver, and the GPUs of its topology. None of this needs ROCm.

use kpack_base::topology::{self, Node, Topology};
use kpack_core::processor::Processor;
use kpack_hsa::device::{self, KFD};
use kpack_install::targets::TargetId;
use serde_json::{Value, json};

use super::section::Section;

pub(super) fn examine() -> Section {
    let mut section = Section::default();
    let driver = device::probe(KFD);
    match &driver {
        Ok(()) => section.ok(format_args!("{KFD} opens")),
        Err(unusable) => section.miss(&unusable.error, unusable.hint),
    }
    section.fact("usable", driver.is_ok());
    let gpus = match Topology::read(topology::SYSTEM.as_ref()) {
        Ok(topology) => list(&topology, &mut section),
        Err(error) => {
            let hint = "the amdgpu kernel module shows it; a container needs /sys mounted";
            section.miss(format_args!("cannot read the topology: {error}"), hint);
            Vec::new()
        }
    };
    section.fact("gpus", gpus);
    section
}

fn list(topology: &Topology, section: &mut Section) -> Vec<Value> {
    let gpus: Vec<_> = topology.gpus().map(|node| describe(node, section)).collect();
    for node in &topology.hidden {
        let hint = "if this job should have it, give it that GPU's /dev/dri/renderD* device";
        section.note(format_args!("node {node} is hidden from this process"), Some(hint));
    }
    if gpus.is_empty() {
        let hint = "check that the kernel supports the GPU: look for amdgpu and kfd in dmesg";
        section.miss("the topology lists no GPU", hint);
    }
    gpus
}

fn describe(node: &Node, section: &mut Section) -> Value {
    let target = node.processor();
    let known = target.as_deref().and_then(Processor::by_name);
    let generic = known.and_then(Processor::generic).map(Processor::name);
    let title = format!("GPU {} (node {}, {})", node.index, node.number, node.name());
    let with_cards = target.as_deref().map(|target| TargetId::of_label(target).with_cards());
    match (&with_cards, generic) {
        (Some(target), Some(generic)) => {
            section.ok(format_args!("{title}: {target}, which also runs {generic}"));
        }
        (Some(target), None) if known.is_some() => section.ok(format_args!("{title}: {target}")),
        (Some(target), None) => section.miss(
            format_args!("{title}: {target}, which this release does not know"),
            "splitting works, but `kpack load` and generic targets need a newer kpack",
        ),
        (None, _) => section.miss(
            format_args!("{title}: the driver states no gfx_target_version"),
            "a newer kernel does; the HSA runtime may know the target all the same",
        ),
    }
    let render_node =
        node.property("drm_render_minor").map(|minor| format!("/dev/dri/renderD{minor}"));
    if let Some(Err(unusable)) = render_node.as_deref().map(device::probe) {
        section.miss(format_args!("GPU {}: {}", node.index, unusable.error), unusable.hint);
    }
    json!({
        "index": node.index,
        "node": node.number,
        "gpu_id": node.gpu_id,
        "name": node.name(),
        "target": target,
        "generic": generic,
        "render_node": render_node,
    })
}
