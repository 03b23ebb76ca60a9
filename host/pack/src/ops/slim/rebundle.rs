//! One file's bundles, with only the code that some GPUs can load.

use std::sync::Arc;

use kpack_base::input::Input;
use kpack_base::{Progress, Result, parallel};
use kpack_binary::Rewrite;
use kpack_binary::bundle::{Bundle, NewBundle, Payload};

use crate::stripping::{Stripper, has_debug_sections};

pub(super) struct Rebundler<'a> {
    /// The labels whose code goes.
    pub dropped: &'a [String],
    /// The version that plain bundles are compressed to.
    pub compress: Option<u16>,
    pub stripper: Stripper,
    pub drop_signature: bool,
    pub threads: usize,
    pub progress: &'a Progress,
}

impl Rebundler<'_> {
    fn keeps(&self, payload: &Payload) -> bool {
        payload
            .target
            .as_deref()
            .is_none_or(|label| !self.dropped.iter().any(|dropped| dropped == label))
    }

    /// Whether it loses targets or gets compressed. This reads no code.
    pub fn changes(&self, bundles: &[Bundle]) -> bool {
        !self.dropped.is_empty()
            || (self.compress.is_some() && bundles.iter().any(Bundle::can_be_compressed))
    }

    /// Whether it is to be stripped, and some of the code that stays has debug sections.
    pub fn strips(&self, input: &Arc<Input>, bundles: &[Bundle]) -> Result<bool> {
        for bundle in bundles.iter().filter(|_| self.stripper.is_on()) {
            self.progress.check()?;
            let mut reader = bundle.reader(input);
            for (_, payload) in bundle.code().filter(|(_, payload)| self.keeps(payload)) {
                if has_debug_sections(&reader.read(payload)?) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn plan(&self, input: &Arc<Input>, bundles: &[Bundle]) -> Result<Rewrite> {
        // Plain bundles are copied later. Only compressing and stripping take memory and threads.
        let weight = |bundle: &Bundle| match (self.compress, bundle.compression_version()) {
            (None, None) if !self.stripper.is_on() => 0,
            _ => bundle
                .payloads
                .iter()
                .filter(|payload| self.keeps(payload))
                .map(Payload::size)
                .sum::<u64>()
                .saturating_mul(2),
        };
        let mut new = Vec::new();
        parallel::map_in_order(
            self.threads,
            bundles.iter().map(|bundle| Ok((bundle, weight(bundle)))),
            |(), bundle| {
                let strip: &dyn Fn(&[u8]) -> _ = &|object| self.stripper.strip(object);
                let strip = self.stripper.is_on().then_some(strip);
                NewBundle::of_stripped_entries(
                    input,
                    bundle,
                    |payload| self.keeps(payload),
                    self.compress,
                    strip,
                )
            },
            |bundle: Result<_>| {
                new.push(bundle?);
                self.progress.check()
            },
        )?;
        kpack_binary::plan_rebundle(input, bundles, &new, self.drop_signature)
    }
}
