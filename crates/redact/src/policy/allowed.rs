//! The allow list: values that are not redacted even when they are detected.

use std::{cmp::Reverse, collections::HashSet};

use super::{PolicyError, error::within, limits};
use crate::{Finding, finding::Replacement};

#[derive(Default)]
pub(super) struct Allowed(HashSet<Box<str>>);

impl Allowed {
    pub fn new(values: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, PolicyError> {
        let checked = (1..).zip(values).map(|(position, value)| {
            within(position, limits::ALLOWED_VALUES, "allowed values")?;
            let fits = (1..=limits::ALLOWED_VALUE_BYTES).contains(&value.as_ref().len());
            fits.then(|| value.as_ref().into()).ok_or(PolicyError::AllowedValue { position })
        });
        let mut values: HashSet<Box<str>> = checked.collect::<Result<_, _>>()?;
        values.retain(|value| crate::redact(value).findings().is_empty());
        Ok(Self(values))
    }

    pub fn contains(&self, value: &str) -> bool {
        value.len() <= limits::ALLOWED_VALUE_BYTES && self.0.contains(value)
    }

    /// Drops each finding that is an allowed value, or lies inside one that is.
    pub fn spare(&self, text: &str, found: &mut Vec<Finding>) {
        if self.0.is_empty() {
            return;
        }
        let markers = found.iter().filter(|finding| matches!(finding.with, Replacement::Marker { .. }));
        let ranges = markers.map(|finding| finding.range.clone());
        let mut spared = Vec::from_iter(ranges.filter(|range| self.contains(&text[range.clone()])));
        spared.sort_by_key(|range| (range.start, Reverse(range.end)));
        spared.dedup_by(|next, kept| next.end <= kept.end);
        found.retain(|Finding { range, .. }| {
            let begun = &spared[..spared.partition_point(|spared| spared.start <= range.start)];
            begun.last().is_none_or(|spared| spared.end < range.end)
        });
    }
}
