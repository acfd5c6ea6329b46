//! Memories that are alike: automatic links, and duplicates. Each is compared by its first passage. Keyed
//! memories are left out, since a program can keep one value under many keys.

use std::collections::BTreeMap;

use custody_index::{
    Key,
    meaning::Nearest,
    segment::{Kind, Segment},
};
use custody_proto::retrieval::v1::{Duplicate, FindDuplicateMemoriesResponse, LinkType};
use custody_runtime::{
    Result,
    call::paging::{Cursor, Pager},
    peers::journal::Read,
    store::{Tx, column, sql},
};
use uuid::Uuid;

use super::{ScopePermit, settings};
use crate::{
    Retrieval,
    hot::{Span, View},
    search::{Survey, without_rounding},
};

const MOST_ALIKE: usize = 5;
const MOST_EXAMINED: usize = 100;

/// The similarity of pairs of memories. The smaller id of a pair is first.
type Pairs = BTreeMap<(Uuid, Uuid), f64>;

/// Links the memories whose vectors are in `new` to similar ones. The scope must be locked, and its segments must not have
/// been changed yet in `tx`, since the hot index takes only what is committed.
pub async fn link(tx: &mut Tx, retrieval: &Retrieval, scope: Uuid, new: &[Segment]) -> Result<()> {
    let least = settings::load(tx, scope).await?.0.link_similarity;
    if least == 0.0 || new.is_empty() {
        return Ok(());
    }
    let survey = Survey::take(tx, retrieval, &[scope]).await?;
    let view = survey.view(tx, Kind::Vectors).await?;
    let mut searches = Searches::new(survey.passages);
    for segment in new {
        (0..segment.keys().count()).for_each(|place| searches.start(segment, place));
    }
    new.iter().for_each(|segment| searches.add(scope, segment));
    let alike = alike(tx, &view, scope, searches, least).await?.into_iter();
    let pairs = Pairs::from_iter(alike.map(|(id, other, similarity)| ((id.min(other), id.max(other)), similarity)));
    let pairs = Vec::from_iter(pairs);
    sql::query!(
        "INSERT INTO retrieval.memory_links (scope_id, type, from_id, to_id, similarity)
         SELECT $1, $2, * FROM unnest($3::uuid[], $4::uuid[], $5::float8[]) ON CONFLICT DO NOTHING",
        scope,
        LinkType::Related as i32,
        &column(&pairs, |((from, _), _)| *from),
        &column(&pairs, |((_, to), _)| *to),
        &column(&pairs, |(_, similarity)| *similarity),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Scans for the passages that are nearest to the first passages of some memories.
struct Searches {
    passages: u64,
    by_sequence: Vec<(i64, Nearest)>,
}

impl Searches {
    fn new(passages: u64) -> Self {
        Self { passages, by_sequence: Vec::new() }
    }

    fn start(&mut self, segment: &Segment, place: usize) {
        if let (Segment::Vectors(vectors), Key { sequence, part: 0, .. }) =
            (segment, segment.keys().at(Uuid::nil(), place))
        {
            let nearest = Nearest::new(vectors.model(), vectors.vector(place), 4 * MOST_ALIKE, self.passages);
            self.by_sequence.push((sequence, nearest));
        }
    }

    fn add(&mut self, scope: Uuid, segment: &Segment) {
        let Segment::Vectors(vectors) = segment else { return };
        self.by_sequence.iter_mut().for_each(|(own, nearest)| nearest.add(scope, vectors, &|other| other != *own));
    }
}

/// Finds the memories most like those that `searches` are for. Each result is a memory's id, the similar one's id, and
/// their similarity.
async fn alike(
    tx: &mut Tx,
    view: &View,
    scope: Uuid,
    searches: Searches,
    least: f64,
) -> Result<Vec<(Uuid, Uuid, f64)>> {
    let mut near = Vec::new();
    for (sequence, nearest) in view.scan_at_length(tx, searches, Searches::add).await?.by_sequence {
        let found = nearest.finish().into_iter().map(|(key, similarity)| (key, without_rounding(similarity)));
        let found = found.filter(|(key, similarity)| key.part == 0 && *similarity >= least);
        near.extend(found.take(MOST_ALIKE).map(|(key, similarity)| (sequence, key.sequence, similarity)));
    }
    let pairs = sql::query!(
        r#"SELECT one.id AS one, other.id AS other, similarity AS "similarity!"
           FROM unnest($3::bigint[], $4::bigint[], $5::float8[]) AS near (first, second, similarity),
                LATERAL (SELECT id FROM retrieval.memories
                         WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE()
                           AND sequence BETWEEN first AND first AND key IS NULL ORDER BY sequence LIMIT 1) one,
                LATERAL (SELECT id FROM retrieval.memories
                         WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE()
                           AND sequence BETWEEN second AND second AND key IS NULL ORDER BY sequence LIMIT 1) other"#,
        tx.tenant(),
        scope,
        &column(&near, |near| near.0),
        &column(&near, |near| near.1),
        &column(&near, |near| near.2),
    );
    Ok(pairs.fetch_all(&mut **tx).await?.into_iter().map(|row| (row.one, row.other, row.similarity)).collect())
}

/// Returns a page of duplicates. A pair is on the page of the memory that has the smaller id.
pub(super) async fn duplicates(
    permit: &ScopePermit<Read>,
    least: f64,
    pager: &Pager,
) -> Result<FindDuplicateMemoriesResponse> {
    let mut tx = permit.read().await?;
    let most = pager.size().min(MOST_EXAMINED);
    let page = sql::query!(
        r#"SELECT id, sequence, ARRAY(SELECT id FROM retrieval.memories
                                      WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE()
                                        AND digest = m.digest AND id > m.id AND key IS NULL
                                      ORDER BY id LIMIT $5) AS "same!"
           FROM retrieval.memories m WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE()
             AND id > $3 AND key IS NULL ORDER BY id LIMIT $4"#,
        permit.tenant,
        permit.scope(),
        pager.after_id(),
        most as i64,
        MOST_ALIKE as i64,
    );
    let page = page.fetch_all(&mut **tx).await?;
    let scope = permit.scope();
    let firsts = page.iter().filter_map(|row| Some(Key { scope, sequence: row.sequence?, part: 0 }));
    let survey = Survey::take(&mut tx, &permit.retrieval, &[scope]).await?;
    let view = survey.view(&mut *tx, Kind::Vectors).await?;
    let mut searches = Searches::new(survey.passages);
    view.look_up(&mut *tx, &Span::around(firsts, 0), |_, segment, place| searches.start(segment, place)).await?;
    let near = alike(&mut tx, &view, scope, searches, least).await?.into_iter();
    let mut pairs: Pairs =
        near.filter(|(id, other, _)| id < other).map(|(id, other, similarity)| ((id, other), similarity)).collect();
    pairs.extend(page.iter().flat_map(|row| row.same.iter().map(|other| ((row.id, *other), 1.0))));
    let active = permit
        .active_among(&mut tx, &Vec::from_iter(pairs.keys().flat_map(|&(first, second)| [first, second])))
        .await?;
    pairs.retain(|(first, second), _| active.contains(first) && active.contains(second));
    let duplicate = |((first, second), similarity): ((Uuid, Uuid), f64)| Duplicate {
        first_id: first.to_string(),
        second_id: second.to_string(),
        similarity,
    };
    Ok(FindDuplicateMemoriesResponse {
        duplicates: pairs.into_iter().map(duplicate).collect(),
        next_page_token: page.get(most - 1).map(|last| pager.token(&Cursor::at_key(last.id))).unwrap_or_default(),
    })
}
