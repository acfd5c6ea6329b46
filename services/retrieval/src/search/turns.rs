//! Scores the best messages again, as turns of their conversations.
//!
//! Each word of the query is matched with the word that is nearest in meaning, in the message and in the turns around it.
//! That is computed here, for each search, since a vector that was stored for several turns would outlive the erasure of
//! one of them.

use custody_index::{
    Key,
    keyword::Weighted,
    segment::{Asks, Segment},
};
use custody_proto::retrieval::v1::SearchMode;
use custody_runtime::Result;
use foldhash::HashMap;
use uuid::Uuid;

use super::{
    cues::{Cued, Cues},
    gather::{ByMeaning, Searched},
    rank::{Candidate, NEARBY, Ranking, Scores, sort},
};
use crate::hot::{Reader, Span};

/// A message opens a sitting if this many microseconds, which are three hours, have passed since the one before.
const BETWEEN_SITTINGS: i64 = 3 * 3600 * 1_000_000;
/// These bring the weighted sum of a message's features to the scale of the other scores.
const SUM_OF_UNRELATED: f64 = 6.0;
const SUM_FOR_EACH_POINT: f64 = 7.0;

struct Turn {
    /// Its first passage.
    key: Key,
    cued: Cued,
    time: i64,
    asks: Asks,
    /// The number of words of each of its parts.
    lengths: Vec<(i32, u32)>,
    /// For each word of the query, the cosine of the turn's nearest word. Empty if the turn has no vectors yet.
    nearest: Vec<f32>,
}

impl Turn {
    fn length_of(&self, passage: &Key) -> u32 {
        self.lengths.iter().find(|(part, _)| *part == passage.part).map_or(1, |(_, length)| *length).max(1)
    }
}

#[derive(Default)]
pub struct Turns {
    turns: HashMap<(Uuid, i64), Turn>,
    /// Each word's share of the query, by its rarity. Empty if the search has no word vectors.
    shares: Vec<f64>,
    /// Of the speakers whom the query names, the first is usually its subject. This is a turn of theirs.
    first_named: Option<(usize, Key)>,
}

impl Turns {
    /// Weighs the messages among `best` by the query's cues, and keeps the best `shortlist` of all. Then it scores those
    /// messages again by their words' vectors, if the search has any. `best` ends up sorted.
    pub async fn rescore(
        searched: &Searched,
        reader: &mut Reader,
        scores: &Scores<'_>,
        cues: &Cues,
        best: &mut Vec<Candidate>,
        shortlist: usize,
    ) -> Result<Self> {
        let ranking = scores.ranking;
        let around = |best: &[Candidate], reach| {
            Span::around(best.iter().map(|(key, _)| *key).filter(|key| ranking.is_message(key)), reach)
        };
        let mut turns = Self::default();
        turns.read(searched, reader, ranking, cues, &around(best, 0)).await?;
        for (key, score) in best.iter_mut() {
            *score *= turns.at(key, 0).map_or(1.0, |turn| turn.cued.factor(turn.length_of(key)));
        }
        sort(best);
        best.truncate(shortlist);

        let is_trusted = ranking.mode == SearchMode::Hybrid && ranking.familiarity > 0.0;
        let Some(by_meaning) = searched.by_meaning.as_ref().filter(|one| is_trusted && !one.query.words.is_empty())
        else {
            return Ok(turns);
        };
        let spans = around(best, NEARBY);
        turns.read(searched, reader, ranking, cues, &spans).await?;
        turns.match_words(by_meaning, &searched.asked, reader, &spans).await?;
        turns.first_named = turns.turns.values().filter_map(|turn| Some((turn.cued.named_at?, turn.key))).min();
        for (key, score) in best.iter_mut() {
            if let Some(turn) = turns.at(key, 0).filter(|turn| !turn.nearest.is_empty()) {
                let by_words = (turns.weighted_sum(scores, key, turn) - SUM_OF_UNRELATED) / SUM_FOR_EACH_POINT;
                *score += ranking.familiarity * (by_words - *score);
            }
        }
        sort(best);
        Ok(turns)
    }

    async fn read(
        &mut self,
        searched: &Searched,
        reader: &mut Reader,
        ranking: &Ranking,
        cues: &Cues,
        spans: &[Span],
    ) -> Result<()> {
        let mut cues = cues.reader();
        let note = |scope, segment: &Segment, place| {
            let key = segment.keys().at(scope, place);
            let (Segment::Words(words), false) = (segment, ranking.is_struck(&key)) else { return };
            let said = words.said(place);
            let new = || Turn {
                key,
                cued: cues.of(&said),
                time: said.time,
                asks: said.asks,
                lengths: Vec::new(),
                nearest: Vec::new(),
            };
            let turn = self.turns.entry((scope, key.sequence)).or_insert_with(new);
            turn.key = turn.key.min(key);
            // The last part says how the message ends.
            if turn.lengths.iter().all(|(part, _)| *part < key.part) {
                turn.asks = said.asks;
            }
            turn.lengths.push((key.part, words.length(place)));
        };
        searched.words.look_up(reader, spans, note).await
    }

    async fn match_words(
        &mut self,
        ByMeaning { vectors, model, query }: &ByMeaning,
        asked: &[Weighted],
        reader: &mut Reader,
        spans: &[Span],
    ) -> Result<()> {
        let mut scratch = Default::default();
        let compare = |scope, segment: &Segment, place| {
            let turn = self.turns.get_mut(&(scope, segment.keys().at(scope, place).sequence));
            let (Segment::Vectors(vectors), Some(turn)) = (segment, turn) else { return };
            if vectors.model() == model {
                turn.nearest.resize(query.words.len(), 0.0);
                for (nearest, (_, word)) in turn.nearest.iter_mut().zip(&query.words) {
                    *nearest = nearest.max(word.best_in(vectors, place, &mut scratch));
                }
            }
        };
        vectors.look_up(reader, spans, compare).await?;
        let mean = asked.iter().map(|one| one.rarity).sum::<f64>() / asked.len().max(1) as f64;
        let rarity = |term| asked.iter().find(|one| one.word.plain() == term).map_or(mean, |one| one.rarity);
        let rarities = Vec::from_iter(query.words.iter().map(|(term, _)| rarity(*term)));
        let whole = rarities.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        self.shares = rarities.iter().map(|rarity| rarity / whole).collect();
        Ok(())
    }

    /// Returns the turns that the scores of these hits rest on.
    pub fn grounds(&self, hits: &[Candidate]) -> impl Iterator<Item = Key> {
        let rescored = hits.iter().filter(|(key, _)| self.at(key, 0).is_some_and(|turn| !turn.nearest.is_empty()));
        let around =
            rescored.flat_map(|(key, _)| (-NEARBY..=NEARBY).filter_map(|offset| Some(self.at(key, offset)?.key)));
        around.chain(self.first_named.map(|(_, key)| key))
    }

    /// The weights were fitted on LoCoMo, so that a question's evidence is likeliest among its shortlist.
    fn weighted_sum(&self, scores: &Scores<'_>, key: &Key, turn: &Turn) -> f64 {
        let own = |offset| scores.own_at(key, offset).map_or(0.0, |(_, score)| score);
        let words = |first, last| self.words_in(key, first, last);
        let nearby = |score: &dyn Fn(i64) -> f64| (-NEARBY..=NEARBY).map(score).fold(0.0, f64::max);
        let follows_a_question = self.at(key, -1).is_some_and(|before| before.asks != Asks::Nothing);
        let opens_a_sitting = match (-NEARBY..0).rev().find_map(|offset| self.at(key, offset)) {
            Some(before) => turn.time - before.time >= BETWEEN_SITTINGS,
            None => key.sequence == 1,
        };
        let Cued { named_at, is_dated } = turn.cued;
        let features = [
            (0.18, own(-1)),
            (1.15, if follows_a_question { own(-1) } else { 0.0 }),
            (0.95, nearby(&own)),
            (1.23, scores.keyword_share(key)),
            (3.25, words(0, 0)),
            (0.92, words(1, 1)),
            (2.71, nearby(&|offset| words(offset, offset))),
            (3.64, words(-2, 0)),
            (6.47, words(-2, 2)),
            (0.29, f64::from(turn.length_of(key)).ln()),
            (0.44, f64::from(turn.asks != Asks::AtItsEnd)),
            (0.91, f64::from(opens_a_sitting)),
            (1.13, f64::from(named_at.is_some())),
            (1.09, f64::from(named_at.is_some() && named_at == self.first_named.map(|(at, _)| at))),
            (3.3, f64::from(is_dated)),
        ];
        features.iter().map(|(weight, value)| weight * value).sum()
    }

    /// Returns how well the query's words are matched in the turns at these offsets, taken together.
    fn words_in(&self, key: &Key, first: i64, last: i64) -> f64 {
        let turns = Vec::from_iter((first..=last).filter_map(|offset| self.at(key, offset)));
        let nearest = |word| turns.iter().filter_map(|turn| turn.nearest.get(word).copied()).fold(0.0, f32::max);
        self.shares.iter().enumerate().map(|(word, share)| share * f64::from(nearest(word))).sum()
    }

    fn at(&self, key: &Key, offset: i64) -> Option<&Turn> {
        self.turns.get(&(key.scope, key.sequence + offset))
    }
}
