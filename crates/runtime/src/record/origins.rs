//! Where derived rows came from. migrations/shared/0004_origins.sql defines the table, and explains the lock that
//! writers share.

use std::collections::BTreeMap;

use custody_proto::fleet::v1 as fleet;
use uuid::Uuid;

use crate::{
    Result,
    input::ids,
    store::{Tx, column, sql},
};

/// One source, with one of its authors.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub source_id: Uuid,
    /// Nil if the row contains nobody's words from that source.
    pub author_id: Uuid,
    /// If the source is a conversation: the range of entries that were used, and its head at that time.
    pub first_sequence: i64,
    pub last_sequence: i64,
    pub head: i64,
}

impl Origin {
    pub fn writer(member: Uuid) -> Self {
        Self { source_id: member, author_id: member, ..Self::default() }
    }

    pub fn entry(conversation: Uuid, sequence: i64, author_id: Uuid) -> Self {
        Self { source_id: conversation, author_id, first_sequence: sequence, last_sequence: sequence, head: sequence }
    }
}

/// The origins of one row. Two ranges with the same source, author and start are merged, so that the row is removed
/// whenever either range would have caused that.
#[derive(Clone, Default)]
pub struct Origins(BTreeMap<(Uuid, Uuid, i64), Origin>);

impl Extend<Origin> for Origins {
    fn extend<I: IntoIterator<Item = Origin>>(&mut self, origins: I) {
        for new in origins {
            let known = self.0.entry((new.source_id, new.author_id, new.first_sequence)).or_insert(new);
            (known.last_sequence, known.head) = (known.last_sequence.max(new.last_sequence), known.head.min(new.head));
        }
    }
}

impl FromIterator<Origin> for Origins {
    fn from_iter<I: IntoIterator<Item = Origin>>(origins: I) -> Self {
        let mut all = Self::default();
        all.extend(origins);
        all
    }
}

impl Origins {
    pub fn iter(&self) -> impl Iterator<Item = Origin> + use<'_> {
        self.0.values().copied()
    }

    /// Returns all the origins of these rows.
    pub async fn of(tx: &mut Tx, rows: &[Uuid]) -> Result<Self> {
        if rows.is_empty() {
            return Ok(Self::default());
        }
        let found = sql::query_as!(
            Origin,
            r#"SELECT source_id, author_id, first_sequence, max(last_sequence) AS "last_sequence!", min(head) AS "head!"
               FROM origins WHERE derived_id = ANY ($1) GROUP BY 1, 2, 3"#,
            rows,
        );
        Ok(found.fetch_all(&mut **tx).await?.into_iter().collect())
    }

    pub fn parse(sent: &[fleet::Origin]) -> Result<Self> {
        let parse = |one: &fleet::Origin| {
            let source_id = ids::parse("source_id", &one.source_id)?;
            let author_id = ids::parse("author_id", &one.author_id)?;
            let fleet::Origin { first_sequence, last_sequence, head, .. } = *one;
            Ok(Origin { source_id, author_id, first_sequence, last_sequence, head })
        };
        sent.iter().map(parse).collect()
    }

    pub fn to_proto(&self) -> Vec<fleet::Origin> {
        let send = |Origin { source_id, author_id, first_sequence, last_sequence, head }| {
            let source_id = source_id.to_string();
            let author_id = author_id.to_string();
            fleet::Origin { source_id, author_id, first_sequence, last_sequence, head }
        };
        self.iter().map(send).collect()
    }

    /// Adds these to the stored origins of a row.
    pub async fn record(&self, tx: &mut Tx, row: Uuid) -> Result<()> {
        record(tx, &[(row, self)]).await
    }
}

/// Adds to the stored origins of several rows in one statement. The rows must be distinct.
pub async fn record(tx: &mut Tx, rows: &[(Uuid, &Origins)]) -> Result<()> {
    let all = Vec::from_iter(rows.iter().flat_map(|(row, origins)| origins.iter().map(|origin| (*row, origin))));
    if all.is_empty() {
        return Ok(());
    }
    sql::query!(
        "INSERT INTO origins AS known (derived_id, source_id, author_id, first_sequence, last_sequence, head)
         SELECT * FROM unnest($1::uuid[], $2::uuid[], $3::uuid[], $4::bigint[], $5::bigint[], $6::bigint[])
         ON CONFLICT (tenant_id, derived_id, source_id, author_id, first_sequence)
         DO UPDATE SET last_sequence = greatest(known.last_sequence, excluded.last_sequence), head = least(known.head, excluded.head)
         WHERE excluded.last_sequence > known.last_sequence OR excluded.head < known.head",
        &column(&all, |(row, _)| *row),
        &column(&all, |(_, origin)| origin.source_id),
        &column(&all, |(_, origin)| origin.author_id),
        &column(&all, |(_, origin)| origin.first_sequence),
        &column(&all, |(_, origin)| origin.last_sequence),
        &column(&all, |(_, origin)| origin.head),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Takes the tenant's derivation lock in shared mode, so that no removal starts a batch until `tx` ends. A write of
/// derived rows must call this before it checks their sources.
pub async fn lock_for_deriving(tx: &mut Tx) -> Result<()> {
    sql::query!("SELECT FROM pg_advisory_xact_lock_shared(derivation_lock())").execute(&mut **tx).await?;
    Ok(())
}

/// Makes `owner` the author of the rows derived from these items and versions, so that erasing `owner` removes them.
pub async fn reassign(tx: &mut Tx, items: &[Uuid], owner: Uuid) -> Result<()> {
    sql::query!(
        "WITH former AS (DELETE FROM origins WHERE source_id = ANY ($1) AND author_id <> $2 RETURNING derived_id, source_id)
         INSERT INTO origins (derived_id, source_id, author_id, first_sequence, last_sequence, head)
         SELECT derived_id, source_id, $2, 0, 0, 0 FROM former ON CONFLICT DO NOTHING",
        items,
        owner,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
