//! Shows a search its scopes' segments: from memory where they fit, and otherwise straight from PostgreSQL.

use std::{collections::BTreeSet, sync::Arc};

use custody_index::{
    Key,
    segment::{Kind, Segment},
};
use custody_runtime::{
    Result,
    background::compute,
    store::{column, sql},
};
use futures::TryStreamExt;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Source, Visit, load::Load, shelves::Segments};
use crate::{counters, index::segments::decode};

/// A scan of up to this many passages and scopes takes less time than handing it to another thread.
const QUICK_PASSAGES: u64 = 5000;
const QUICK_SCOPES: usize = 200;

type Step<S> = fn(&mut S, Uuid, &Segment);

/// The sequences `first..=last` of a scope.
#[derive(Clone, Copy)]
pub struct Span {
    pub scope: Uuid,
    pub first: i64,
    pub last: i64,
}

impl Span {
    /// Returns the spans that reach this far from each of the passages, in order and with no overlap.
    pub fn around(keys: impl Iterator<Item = Key>, reach: i64) -> Vec<Self> {
        let mut spans = Vec::<Self>::new();
        for Key { scope, sequence, .. } in BTreeSet::from_iter(keys) {
            match spans.last_mut().filter(|span| span.scope == scope && span.last >= sequence - reach - 1) {
                Some(span) => span.last = sequence + reach,
                None => spans.push(Self { scope, first: sequence - reach, last: sequence + reach }),
            }
        }
        spans
    }
}

/// Some scopes' segments of one kind.
pub struct View {
    kind: Kind,
    /// Both lists are in the order of the scopes' ids.
    held: Arc<Vec<(Uuid, Segments)>>,
    streamed: Vec<Uuid>,
    is_quick: bool,
    visit: Visit,
}

impl Visit {
    /// `scopes` have the generations that this visit has read, and `passages` is their total.
    pub async fn view(
        &self,
        source: &mut impl Source,
        kind: Kind,
        scopes: &[(Uuid, i64)],
        passages: u64,
    ) -> Result<View> {
        let mut held = Vec::with_capacity(scopes.len());
        let mut streamed = Vec::new();
        let mut left = scopes.to_vec();
        while !left.is_empty() {
            let finished = CancellationToken::new();
            let mut taken_on = Vec::new();
            let mut others_load = None;
            let sorted = self.with_shelves(|shelves| {
                let shelf = shelves.of(self.tenant);
                left.retain(|&(scope, generation)| {
                    let entry = shelf.entry((scope, kind), self.began);
                    entry.used = self.began;
                    // What was read after this visit began has every write that the visit must see.
                    if entry.read.is_some_and(|(read, time)| read == generation || time > self.began) {
                        held.push((scope, entry.segments.clone()));
                    } else if let Some(loading) = &entry.loading {
                        others_load = Some(loading.clone());
                        return true;
                    } else {
                        entry.loading = Some(finished.clone());
                        taken_on.push((scope, entry.segments.clone()));
                    }
                    false
                });
            });
            if sorted.is_none() {
                streamed.extend(left.drain(..).map(|(scope, _)| scope));
            }
            if !taken_on.is_empty() {
                let load = Load::new(self.clone(), kind, finished, taken_on);
                for (scope, segments) in load.run(source.tx().await?).await? {
                    match segments {
                        Some(segments) => held.push((scope, segments)),
                        None => streamed.push(scope),
                    }
                }
            }
            if let Some(loading) = others_load {
                source.release();
                loading.cancelled().await;
            }
        }
        held.sort_unstable_by_key(|(scope, _)| *scope);
        streamed.sort_unstable();
        counters::SCOPES_STREAMED.add(streamed.len() as u64);
        let is_quick = passages <= QUICK_PASSAGES && scopes.len() <= QUICK_SCOPES;
        Ok(View { kind, held: Arc::new(held), streamed, is_quick, visit: self.clone() })
    }
}

impl View {
    pub fn is_quick(&self) -> bool {
        self.is_quick
    }

    pub fn is_in_memory(&self) -> bool {
        self.streamed.is_empty()
    }

    /// Shows `step` every segment once, in no particular order.
    pub async fn scan<S: Send + 'static>(&self, source: &mut impl Source, state: S, step: Step<S>) -> Result<S> {
        self.scan_on(!self.is_quick, source, state, step).await
    }

    /// Scans like `scan`, with a step that takes many times as long as a search's.
    pub async fn scan_at_length<S: Send + 'static>(
        &self,
        source: &mut impl Source,
        state: S,
        step: Step<S>,
    ) -> Result<S> {
        self.scan_on(true, source, state, step).await
    }

    async fn scan_on<S: Send + 'static>(
        &self,
        another_thread: bool,
        source: &mut impl Source,
        mut state: S,
        step: Step<S>,
    ) -> Result<S> {
        let whole = column(&self.streamed, |&scope| Span { scope, first: 0, last: i64::MAX - 1 });
        self.stream(source, &whole, |scope, segment| step(&mut state, scope, segment)).await?;
        let held = self.held.clone();
        let visit = self.visit.clone();
        let scan = move || {
            // The thread goes on if the search is cancelled, so it prolongs the visit itself.
            let _visit = visit;
            for (scope, segments) in held.iter() {
                segments.iter().for_each(|one| step(&mut state, *scope, &one.segment));
            }
            Ok(state)
        };
        if another_thread { compute(scan).await } else { scan() }
    }

    /// Shows `step` each passage that lies in one of `spans`, as its segment and its place there. The spans must be in
    /// order, and must not overlap.
    pub async fn look_up(
        &self,
        source: &mut impl Source,
        spans: &[Span],
        mut step: impl FnMut(Uuid, &Segment, usize) + Send,
    ) -> Result<()> {
        let mut show = |span: &Span, segment: &Segment| {
            segment.keys().places(span.first, span.last).for_each(|place| step(span.scope, segment, place));
        };
        for span in spans {
            let Ok(at) = self.held.binary_search_by_key(&span.scope, |(scope, _)| *scope) else { continue };
            let segments = &self.held[at].1;
            let earlier = segments.partition_point(|one| one.segment.keys().sequences().last() < Some(&span.first));
            let overlapping =
                segments[earlier..].iter().take_while(|one| one.segment.keys().sequences()[0] <= span.last);
            overlapping.for_each(|one| show(span, &one.segment));
        }
        let streamed =
            Vec::from_iter(spans.iter().copied().filter(|span| self.streamed.binary_search(&span.scope).is_ok()));
        self.stream(source, &streamed, |scope, segment| {
            streamed.iter().filter(|span| span.scope == scope).for_each(|span| show(span, segment));
        })
        .await
    }

    /// Reads the segments that overlap `spans`, one at a time. It is one statement, so a merge cannot hide or repeat any.
    async fn stream(
        &self,
        source: &mut impl Source,
        spans: &[Span],
        mut step: impl FnMut(Uuid, &Segment) + Send,
    ) -> Result<()> {
        if spans.is_empty() {
            return Ok(());
        }
        let scopes = column(spans, |span| span.scope);
        let firsts = column(spans, |span| span.first);
        let lasts = column(spans, |span| span.last);
        let rows = sql::query!(
            "SELECT g.scope_id, g.body
             FROM (SELECT scope_id, range_agg(int8range(first, last, '[]')) AS sequences
                   FROM unnest($3::uuid[], $4::bigint[], $5::bigint[]) AS span (scope_id, first, last) GROUP BY scope_id) wanted,
                  LATERAL (SELECT scope_id, body FROM retrieval.segments
                           WHERE tenant_id = $1 AND scope_id = wanted.scope_id AND kind = $2
                             AND sequences && wanted.sequences OFFSET 0) g",
            self.visit.tenant,
            self.kind.name(),
            &scopes,
            &firsts,
            &lasts,
        );
        let mut rows = rows.fetch(&mut **source.tx().await?);
        while let Some(row) = rows.try_next().await? {
            step(row.scope_id, &decode(self.kind, &row.body)?);
        }
        Ok(())
    }
}
