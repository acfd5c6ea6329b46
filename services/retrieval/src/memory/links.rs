//! Links between memories, and recall that follows those links. A link is shown only to a caller who may see both of
//! its memories.

use std::collections::{HashMap, HashSet};

use custody_proto::retrieval::v1::{self as pb, LinkType};
use custody_runtime::{
    Error, Result,
    call::paging::{Cursor, Pager},
    input::ids,
    peers::journal::{Read, Write},
    store::{
        Tx, column,
        requests::{Attempt, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{ScopePermit, not_found};

pub const DEEPEST: i32 = 5;
/// How many links one step of a recall follows. Those made by hand go first.
const STEP_LINKS: i64 = 1000;

#[derive(Clone, Copy)]
pub struct Link {
    from_id: Uuid,
    to_id: Uuid,
    r#type: i32,
    similarity: Option<f64>,
}

impl Link {
    pub fn parse(given: Option<pb::MemoryLink>) -> Result<Self> {
        let given = given.unwrap_or_default();
        LinkType::try_from(given.r#type).map_err(|_| Error::invalid("link.type", "must be one that is known"))?;
        let from_id = ids::parse("link.from_id", &given.from_id)?;
        let to_id = ids::parse("link.to_id", &given.to_id)?;
        if from_id == to_id {
            return Err(Error::invalid("link.to_id", "must be another memory"));
        }
        let r#type = given.r#type.max(LinkType::Related.into());
        // A related link has no direction, so it is always stored with the smaller id first.
        let is_reversed = r#type == LinkType::Related as i32 && from_id > to_id;
        let (from_id, to_id) = if is_reversed { (to_id, from_id) } else { (from_id, to_id) };
        Ok(Self { from_id, to_id, r#type, similarity: None })
    }

    /// Returns the link's position in a list. A cursor holds only one id, so the second memory's id goes in `path`, and
    /// the link's type in `number`.
    fn cursor(self) -> Cursor {
        Cursor { number: self.r#type.into(), ..Cursor::at_path(self.from_id, self.to_id.as_bytes()) }
    }

    /// Returns the link that a page token's cursor was made from. On the first page it sorts before every real link.
    fn last_sent(pager: &Pager) -> Self {
        Self {
            from_id: pager.after_id(),
            to_id: pager.after_path().and_then(|path| Uuid::from_slice(path).ok()).unwrap_or_default(),
            r#type: pager.after_number().unwrap_or_default() as i32,
            similarity: None,
        }
    }

    async fn is_visible(self, permit: &ScopePermit<Write>, tx: &mut Tx) -> Result<bool> {
        Ok(permit.active_among(tx, &[self.from_id, self.to_id]).await?.len() == 2)
    }
}

impl From<Link> for pb::MemoryLink {
    fn from(Link { from_id, to_id, r#type, similarity }: Link) -> Self {
        Self { from_id: from_id.to_string(), to_id: to_id.to_string(), r#type, similarity }
    }
}

pub async fn create(permit: &ScopePermit<Write>, attempt: Attempt, link: Link) -> Result<()> {
    let create = async |tx: &mut Tx| {
        if !link.is_visible(permit, tx).await? {
            return Err(not_found());
        }
        sql::query!(
            "INSERT INTO retrieval.memory_links (scope_id, from_id, to_id, type) VALUES ($1, $2, $3, $4)
         ON CONFLICT (tenant_id, scope_id, from_id, to_id, type) DO UPDATE SET similarity = NULL",
            permit.scope(),
            link.from_id,
            link.to_id,
            link.r#type,
        )
        .execute(&mut **tx)
        .await?;
        Ok(Made::default().into())
    };
    permit.once(attempt, create).await.map(drop)
}

pub async fn delete(permit: &ScopePermit<Write>, attempt: Attempt, link: Link) -> Result<bool> {
    let delete = async |tx: &mut Tx| {
        let removal = sql::query!(
            "DELETE FROM retrieval.memory_links WHERE tenant_id = $1 AND scope_id = $2 AND from_id = $3 AND to_id = $4 AND type = $5",
            permit.tenant,
            permit.scope(),
            link.from_id,
            link.to_id,
            link.r#type,
        );
        let deleted = link.is_visible(permit, tx).await? && removal.execute(&mut **tx).await?.rows_affected() > 0;
        Ok(if deleted { Made::default() } else { Made::NOTHING }.into())
    };
    Ok(permit.once(attempt, delete).await?.number != Made::NOTHING.number)
}

pub async fn list(
    permit: &ScopePermit<Read>,
    memory: Option<Uuid>,
    pager: &Pager,
) -> Result<pb::ListMemoryLinksResponse> {
    let mut tx = permit.read().await?;
    if let Some(id) = memory {
        permit.one(&mut tx, id).await?;
    }
    let after = Link::last_sent(pager);
    let links = sql::query_as!(
        Link,
        r#"SELECT from_id AS "from_id!", to_id AS "to_id!", type AS "type!", similarity FROM (
               (SELECT * FROM retrieval.memory_links WHERE $3::uuid IS NULL AND tenant_id = $1 AND scope_id = $2
                  AND (from_id, to_id, type) > ($4, $5, $6) ORDER BY from_id, to_id, type LIMIT $7)
               UNION ALL SELECT * FROM retrieval.memory_links WHERE tenant_id = $1 AND scope_id = $2 AND from_id = $3
               UNION ALL SELECT * FROM retrieval.memory_links WHERE tenant_id = $1 AND scope_id = $2 AND to_id = $3
           ) links WHERE (from_id, to_id, type) > ($4, $5, $6) ORDER BY 1, 2, 3 LIMIT $7"#,
        permit.tenant,
        permit.scope(),
        memory,
        after.from_id,
        after.to_id,
        after.r#type,
        pager.fetch(),
    );
    let mut links = links.fetch_all(&mut **tx).await?;
    let next_page_token =
        if links.len() > pager.size() { pager.token(&links[pager.size() - 1].cursor()) } else { String::new() };
    links.truncate(pager.size());
    let active =
        permit.active_among(&mut tx, &Vec::from_iter(links.iter().flat_map(|link| [link.from_id, link.to_id]))).await?;
    links.retain(|link| active.contains(&link.from_id) && active.contains(&link.to_id));
    Ok(pb::ListMemoryLinksResponse { links: links.into_iter().map(Into::into).collect(), next_page_token })
}

/// Follows links from a memory, breadth first. It never passes through a memory that the caller does not see.
pub async fn recall(
    permit: &ScopePermit<Read>,
    start: Uuid,
    depth: i32,
    most: usize,
    types: &[i32],
) -> Result<Vec<pb::RelatedMemory>> {
    if permit.answer().closed_to_room {
        return Ok(Vec::new());
    }
    let mut tx = permit.read().await?;
    permit.one(&mut tx, start).await?;
    let mut seen = HashSet::from([start]);
    let mut frontier = vec![start];
    let mut found = Vec::new();
    for depth in 1..=depth {
        let links = sql::query_as!(
            Link,
            "SELECT from_id, to_id, type, similarity FROM retrieval.memory_links
             WHERE tenant_id = $1 AND scope_id = $2 AND (from_id = ANY ($3) OR to_id = ANY ($3))
               AND (cardinality($4::integer[]) = 0 OR type = ANY ($4))
             ORDER BY similarity DESC NULLS FIRST, from_id, to_id, type LIMIT $5",
            permit.tenant,
            permit.scope(),
            &frontier,
            types,
            STEP_LINKS,
        );
        let ends =
            links.fetch_all(&mut **tx).await?.into_iter().flat_map(|link| [(link.from_id, link), (link.to_id, link)]);
        let mut reached = Vec::from_iter(ends.filter(|(id, _)| seen.insert(*id)));
        let active = permit.active_among(&mut tx, &column(&reached, |(id, _)| *id)).await?;
        reached.retain(|(id, _)| active.contains(id));
        reached.truncate(most - found.len());
        frontier = column(&reached, |(id, _)| *id);
        let links: HashMap<_, _> = reached.into_iter().collect();
        for row in permit.visible(&mut tx, &frontier).await? {
            found.push(pb::RelatedMemory { link: Some(links[&row.id].into()), memory: Some(row.into_proto()?), depth });
        }
        if frontier.is_empty() || found.len() == most {
            break;
        }
    }
    Ok(found)
}
