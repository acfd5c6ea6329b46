//! A member's list of conversations. The SQL function `seen_conversations` gives only those that they take part in.

use custody_proto::journal::v1::{self as pb, ConversationOrder};
use custody_runtime::{
    Error, Result,
    call::paging::{Cursor, Page, Pager},
    input::{
        ids::ProjectId,
        limits::{Limits, require, within},
        metadata,
    },
};

use crate::{
    access::{Permit, Read, member::Member},
    model::conversation::Row,
};

const MOST_WORDS: usize = 16;

#[derive(Debug)]
pub struct Query {
    by_activity: bool,
    /// A JSON object.
    metadata: String,
    project: Option<ProjectId>,
    /// Regular expressions, all of which a title must match.
    patterns: Vec<String>,
    /// The values that each mark may have.
    archived: Vec<bool>,
    pinned: Vec<bool>,
}

impl Query {
    pub fn parse(limits: &Limits, request: &pb::ListConversationsRequest) -> Result<Self> {
        let order = ConversationOrder::try_from(request.order)
            .map_err(|_| Error::invalid("order", "must be one that is known"))?;
        metadata::check("metadata", &request.metadata)?;
        within("title_words", request.title_words.len(), "name_bytes", limits.name_bytes)?;
        let patterns = Vec::from_iter(request.title_words.split_whitespace().map(in_any_case));
        require(patterns.len() <= MOST_WORDS, "title_words", "must be at most 16 words")?;
        let allowed = |mark: Option<bool>| mark.map_or(vec![false, true], |only| vec![only]);
        Ok(Self {
            by_activity: order == ConversationOrder::Activity,
            metadata: metadata::to_json(&request.metadata),
            project: ProjectId::parse_optional("project_id", &request.project_id)?,
            patterns,
            archived: allowed(request.archived),
            pinned: allowed(request.pinned),
        })
    }
}

/// Returns a regular expression for a word in any letter case. It spells out each letter's cases, since PostgreSQL's own
/// folding depends on the database's locale. Every character is escaped, so none has a special meaning.
fn in_any_case(word: &str) -> String {
    let class = |letter: char| {
        let single = |cases: Vec<char>| (cases.len() == 1).then(|| cases[0]);
        let upper = single(letter.to_uppercase().collect());
        let lower = single(upper.unwrap_or(letter).to_lowercase().collect());
        // Greek has a second small sigma, for the end of a word.
        let sigma = (upper == Some('Σ')).then_some('ς');
        let cases = [Some(letter), upper, lower, sigma].into_iter().flatten();
        format!("[{}]", String::from_iter(cases.map(|case| format!("\\U{:08x}", u32::from(case)))))
    };
    word.chars().map(class).collect()
}

pub async fn page(mut permit: Permit<Member, Read>, query: &Query, pager: &Pager) -> Result<Page<pb::Conversation>> {
    let (tx, &Member { member }) = permit.parts();
    let Query { by_activity, metadata, project, patterns, archived, pinned } = query;
    let before = pager.before_time()?;
    let rows = match project {
        Some(project) => {
            let found = sqlx::query_as_unchecked!(
                Row,
                "SELECT c.* FROM journal.pointers p,
                      LATERAL (SELECT * FROM journal.seen_conversations($1, $2::text::jsonb, $3) WHERE id = p.resource_id OFFSET 0) c,
                      LATERAL (SELECT CASE WHEN $10 THEN activity_time ELSE join_time END) AS sorted (time)
                 WHERE p.project_id = $9 AND c.project_id = $9 AND archived = ANY ($4) AND pinned = ANY ($5) AND (time, id) < ($6, $7)
                 ORDER BY time DESC, id DESC LIMIT $8",
                member,
                metadata,
                patterns,
                archived,
                pinned,
                before,
                pager.after_id(),
                pager.fetch(),
                project,
                by_activity,
            );
            found.fetch_all(&mut **tx).await?
        }
        // The index has a run of rows for each combination of the marks, so this reads a page of each, and merges them with
        // the few conversations that have just had an entry.
        None if *by_activity => {
            let found = sqlx::query_as_unchecked!(
                Row,
                "SELECT c.* FROM unnest($4::boolean[]) AS a, unnest($5::boolean[]) AS p,
                      journal.conversations_by_activity($1, $2::text::jsonb, $3, a, p, $6, $7, $8) c
                 UNION ALL SELECT * FROM journal.seen_conversations($1, $2::text::jsonb, $3, is_busy => true)
                 WHERE ARRAY[archived] <@ $4 AND ARRAY[pinned] <@ $5 AND (activity_time, id) < ($6, $7)
                 ORDER BY activity_time DESC, id DESC LIMIT $8",
                member,
                metadata,
                patterns,
                archived,
                pinned,
                before,
                pager.after_id(),
                pager.fetch(),
            );
            found.fetch_all(&mut **tx).await?
        }
        None => {
            let found = sqlx::query_as_unchecked!(
                Row,
                "SELECT * FROM journal.conversations_by_joining($1, $2::text::jsonb, $3, $4, $5, $6, $7, $8)",
                member,
                metadata,
                patterns,
                archived,
                pinned,
                before,
                pager.after_id(),
                pager.fetch(),
            );
            found.fetch_all(&mut **tx).await?
        }
    };
    let listed = rows.into_iter().map(|row| {
        Ok((Cursor::at_time(if *by_activity { row.activity_time } else { row.join_time }, row.id), row.try_into()?))
    });
    Ok(pager.page(listed.collect::<Result<Vec<_>>>()?))
}
