//! Gives entries their sequences, and checks their references to earlier entries.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use custody_runtime::{
    Error, Reason, Result,
    input::ids::{self, ConversationId, MemberId},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{Append, Refusal, summary::Withdrawals};
use crate::{
    access::{
        attach::Attachable,
        conversation::{Contributor, Seat},
    },
    chat::entry::{
        check::{Covered, Shape},
        kind,
    },
    model::{item::Seen, usage::Counted},
};

pub struct Row<'a> {
    pub conversation: ConversationId,
    pub sequence: i64,
    pub id: Uuid,
    pub author: MemberId,
    pub run: Option<Uuid>,
    pub claim: Option<Uuid>,
    pub covered: Option<Covered>,
    pub kind: &'static str,
    pub body: Cow<'a, [u8]>,
    pub rules_version: i32,
    pub attached: Vec<&'a Seen>,
    pub counted: Option<Counted>,
    pub target_sequence: Option<i64>,
    pub call_key: Option<Uuid>,
    pub import_key: Option<Uuid>,
    pub external_key: Option<Uuid>,
    pub parent_sequence: Option<i64>,
}

/// The facts about the locked conversations that a group's appends refer to, including what the group has added so far.
#[derive(Default)]
pub struct Known {
    heads: HashMap<Uuid, i64>,
    imported: HashSet<(Uuid, Uuid)>,
    latest_calls: HashMap<(Uuid, Uuid), i64>,
    /// The author of each entry that a retraction in this group may name, by conversation and sequence.
    authors: HashMap<(Uuid, i64), MemberId>,
    erased_calls: HashSet<(Uuid, i64)>,
    /// The lowest sequence that the group has retracted in each conversation.
    retracted: HashMap<Uuid, i64>,
    pub withdrawals: Withdrawals,
}

/// Hashes an import key or a call id together with its author, so that two members' keys never collide.
fn key(seat: &Seat<Contributor>, text: &str) -> Uuid {
    ids::hashed(&[seat.member.0.as_bytes(), text.as_bytes()])
}

impl Known {
    pub async fn load(tx: &mut Tx, appends: &[(&Seat<Contributor>, &Append)]) -> Result<Self> {
        let columns = || (Vec::new(), Vec::new());
        let mut imports = columns();
        let mut calls = columns();
        let mut targets = (Vec::new(), Vec::new());
        let mut known = Self::default();
        let tenant = tx.tenant().0;
        for (seat, append) in appends {
            known.withdrawals.load(tx, append).await?;
            let id = seat.conversation.0;
            for entry in &append.batch.entries {
                imports.extend(entry.import_key.as_ref().map(|text| (id, key(seat, text))));
                match &entry.shape {
                    Shape::ToolResult { call_id } => calls.extend([(id, key(seat, call_id))]),
                    Shape::Retraction { sequence } => targets.extend([(id, *sequence)]),
                    Shape::Summary(_) | Shape::Message | Shape::ToolCall { .. } => {}
                }
            }
        }
        if !imports.0.is_empty() {
            let rows = sql::query!(
                r#"SELECT asked.id AS "id!", asked.key AS "key!" FROM unnest($2::uuid[], $3::uuid[]) AS asked (id, key),
                   LATERAL (SELECT FROM journal.entries
                            WHERE tenant_id = $1 AND conversation_id = asked.id AND import_key = asked.key LIMIT 1) e"#,
                tenant,
                &imports.0,
                &imports.1,
            );
            known.imported.extend(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| (row.id, row.key)));
        }
        if !calls.0.is_empty() {
            let rows = sql::query!(
                r#"SELECT asked.id AS "id!", asked.key AS "key!", e.sequence, e.erased AS "erased!"
                   FROM unnest($2::uuid[], $3::uuid[]) AS asked (id, key),
                        LATERAL (SELECT * FROM (
                            SELECT sequence, body = '' AS erased FROM journal.entries
                            WHERE tenant_id = $1 AND conversation_id = asked.id AND call_key = asked.key OFFSET 0) calls
                            ORDER BY sequence DESC LIMIT 1) e"#,
                tenant,
                &calls.0,
                &calls.1,
            );
            for row in rows.fetch_all(&mut **tx).await? {
                known.latest_calls.insert((row.id, row.key), row.sequence);
                known.erased_calls.extend(row.erased.then_some((row.id, row.sequence)));
            }
        }
        if !targets.0.is_empty() {
            let rows = sql::query!(
                "SELECT e.conversation_id, e.sequence, e.author_id FROM unnest($2::uuid[], $3::bigint[]) AS asked (id, sequence),
                 LATERAL (SELECT * FROM journal.entries
                          WHERE tenant_id = $1 AND conversation_id = asked.id AND sequence = asked.sequence LIMIT 1) e
                 WHERE e.kind <> 'retraction'",
                tenant,
                &targets.0,
                &targets.1,
            );
            let rows = rows.fetch_all(&mut **tx).await?.into_iter();
            known.authors.extend(rows.map(|row| ((row.conversation_id, row.sequence), MemberId(row.author_id))));
        }
        Ok(known)
    }

    /// Gives the batch's entries their sequences, and returns their rows and the new head. A refused batch leaves
    /// `self` unchanged.
    pub fn place<'a>(
        &mut self,
        seat: &Seat<Contributor>,
        append: &'a Append,
        attachable: &'a Attachable,
    ) -> Result<(Vec<Row<'a>>, i64), Refusal> {
        let id = seat.conversation.0;
        let batch = &append.batch;
        let mut head = self.heads.get(&id).copied().unwrap_or(seat.head);
        if batch.expected_head.is_some_and(|expected| expected != head) {
            let remedy = format!("the conversation is now at {head}; catch up and append again");
            return Err(Refusal::Failed(Error::new(Reason::HeadMoved, remedy).with("head", head)));
        }
        let mut added = Self::default();
        let mut rows = Vec::new();
        for (index, entry) in batch.entries.iter().enumerate() {
            let import_key = entry.import_key.as_ref().map(|text| key(seat, text));
            if import_key.is_some_and(|key| self.imported.contains(&(id, key)) || !added.imported.insert((id, key))) {
                continue;
            }
            let missing = |path: &str, problem: &str| {
                let field = format!("entries[{index}].{path}");
                Refusal::Failed(
                    Error::new(Reason::EarlierEntryMissing, format!("{field} {problem}")).with("field", field),
                )
            };
            let (kind, target_sequence, call_key) = match &entry.shape {
                Shape::Message => (kind::MESSAGE, None, None),
                Shape::ToolCall { call_id } => (kind::TOOL_CALL, None, Some(key(seat, call_id))),
                Shape::ToolResult { call_id } => {
                    let call = (id, key(seat, call_id));
                    let call = added.latest_calls.get(&call).or(self.latest_calls.get(&call)).ok_or_else(|| {
                        missing("tool_result.call_id", "names no earlier call by this member; append the call first")
                    })?;
                    match (self.erased_calls.contains(&(id, *call)), import_key) {
                        (false, _) => (kind::TOOL_RESULT, Some(*call), None),
                        // An import skips a tool result whose tool call has been erased, and carries on.
                        (true, Some(_)) => continue,
                        (true, None) => {
                            return Err(missing("tool_result.call_id", "names a call that has been erased"));
                        }
                    }
                }
                Shape::Summary(covered) => {
                    if covered.read_head > head {
                        let field = if covered.last > head { "summary.last_sequence" } else { "summary.read_head" };
                        return Err(missing(field, "must be before the summary"));
                    }
                    let is_overtaken = self.retracted.get(&id).is_some_and(|lowest| *lowest <= covered.last);
                    if is_overtaken || !self.withdrawals.is_fresh(append, *covered)? {
                        let problem = "must be past the last retraction or erasure of an entry that the summary could repeat; read the \
                                       conversation again once it has a later entry, and give its head";
                        return Err(missing("summary.read_head", problem));
                    }
                    (kind::SUMMARY, None, None)
                }
                Shape::Retraction { sequence } => {
                    let target = (id, *sequence);
                    let author = added.authors.get(&target).or(self.authors.get(&target)).ok_or_else(|| {
                        missing("retraction.sequence", "must name an earlier entry that is not a retraction")
                    })?;
                    seat.may_retract(*author).map_err(Refusal::Denied)?;
                    (kind::RETRACTION, Some(*sequence), None)
                }
            };
            if entry.parent_sequence.is_some_and(|parent| parent > head) {
                return Err(missing("parent_sequence", "must name an earlier entry"));
            }
            let parent_sequence = entry.parent_sequence.filter(|parent| *parent != head);
            head += 1;
            added.latest_calls.extend(call_key.map(|key| ((id, key), head)));
            if kind != kind::RETRACTION {
                added.authors.insert((id, head), seat.member);
            }
            rows.push(Row {
                conversation: seat.conversation,
                sequence: head,
                id: Uuid::new_v4(),
                author: seat.member,
                run: append.delegate.as_ref().map(|delegate| delegate.run.0),
                claim: append.delegate.as_ref().map(|delegate| delegate.claim),
                covered: if let Shape::Summary(covered) = entry.shape { Some(covered) } else { None },
                kind,
                body: entry.pinned(attachable)?,
                rules_version: append.batch.rules_version,
                attached: entry.attachments.iter().map(|target| &attachable[target]).collect(),
                counted: entry.counted.filter(|counted| counted.counts(append.delegate.is_some())),
                target_sequence,
                call_key,
                import_key,
                external_key: entry.external_key,
                parent_sequence,
            });
        }
        self.heads.insert(id, head);
        let retracted = rows.iter().filter(|row| row.kind == kind::RETRACTION).filter_map(|row| row.target_sequence);
        self.retracted.extend(retracted.chain(self.retracted.get(&id).copied()).min().map(|lowest| (id, lowest)));
        self.imported.extend(added.imported);
        self.latest_calls.extend(added.latest_calls);
        self.authors.extend(added.authors);
        Ok((rows, head))
    }
}
