//! Adds to today's usage counts, in the same transaction as the write that is counted.

use std::collections::BTreeMap;

use custody_proto::journal::v1::{self as pb, MessageRole, StepKind, entry::Content};
use custody_runtime::{
    Result,
    input::ids::{ConversationId, MemberId},
    store::{Tx, column, sql},
};
use uuid::Uuid;

/// The facts about one message that the usage counts need.
#[derive(Clone, Copy)]
pub struct Counted {
    is_input: bool,
    imported: bool,
    /// The input and output tokens of the model call that produced the message.
    tokens: Option<[i64; 2]>,
}

impl Counted {
    pub fn of(entry: &pb::Entry) -> Option<Self> {
        let Some(Content::Message(message)) = &entry.content else { return None };
        (message.role() != MessageRole::System).then(|| Self {
            is_input: message.role() == MessageRole::User,
            imported: entry.occur_time.is_some() || !entry.import_key.is_empty(),
            tokens: message.answer.as_ref().map(|answer| [answer.input_tokens, answer.output_tokens]),
        })
    }

    /// Returns whether the message counts as usage. A message from a member counts unless it is imported. A message
    /// from a worker counts unless it is a user's input. A worker's import key is ignored, since it only makes the
    /// worker's retries safe and does not mean that the message was imported.
    pub fn counts(self, by_claim: bool) -> bool {
        if by_claim { !self.is_input } else { !self.imported }
    }
}

#[derive(Default)]
struct Tally {
    inputs: i64,
    answered: i64,
    /// Whether an answer came before any input in this batch. It then answers an input that an earlier transaction
    /// counted.
    answers_earlier: bool,
    waiting: bool,
    model_calls: i64,
    tokens: [i64; 2],
}

impl Tally {
    fn add_call(&mut self, tokens: [i64; 2]) {
        self.model_calls += 1;
        self.tokens = [0, 1].map(|side| self.tokens[side].saturating_add(tokens[side]));
    }
}

/// Adds these messages to the usage counts. They must be sorted by sequence.
pub async fn count_entries(tx: &mut Tx, messages: Vec<(MemberId, ConversationId, Counted)>) -> Result<()> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for (member, conversation, Counted { is_input, tokens, .. }) in messages {
        let tally = tallies.entry((member.0, conversation.0)).or_default();
        tally.answers_earlier |= !is_input && tally.inputs == 0;
        tally.answered += i64::from(!is_input && tally.waiting);
        tally.inputs += i64::from(is_input);
        tally.waiting = is_input;
        tokens.into_iter().for_each(|tokens| tally.add_call(tokens));
    }
    add(tx, false, Vec::from_iter(tallies)).await
}

pub async fn count_steps(
    tx: &mut Tx,
    member: MemberId,
    room: Option<ConversationId>,
    steps: &[pb::Step],
) -> Result<()> {
    let mut tally = Tally::default();
    for step in steps.iter().filter(|step| step.kind() == StepKind::ModelCall) {
        tally.add_call([step.input_tokens, step.output_tokens]);
    }
    let key = (member.0, room.map(Uuid::from).unwrap_or_default());
    add(tx, true, Vec::from_iter((tally.model_calls > 0).then_some((key, tally)))).await
}

async fn add(tx: &mut Tx, traced: bool, tallies: Vec<((Uuid, Uuid), Tally)>) -> Result<()> {
    if tallies.is_empty() {
        return Ok(());
    }
    sql::query!(
        "WITH new AS (
             SELECT * FROM unnest($2::uuid[], $3::uuid[], $4::bigint[], $5::bigint[], $6::boolean[], $7::boolean[], $8::bigint[],
                                  $9::bigint[], $10::bigint[])
             AS new (member_id, conversation_id, inputs, answered, answers_earlier, waiting, model_calls, input_tokens, output_tokens))
         INSERT INTO journal.usage AS u (member_id, conversation_id, traced, inputs, answered, waiting, model_calls, input_tokens, output_tokens)
         SELECT member_id, conversation_id, $1, inputs, answered, waiting, model_calls, input_tokens, output_tokens FROM new
         ON CONFLICT (tenant_id, member_id, day, conversation_id, traced) DO UPDATE
         SET inputs = u.inputs + excluded.inputs, waiting = excluded.waiting, model_calls = u.model_calls + excluded.model_calls,
             input_tokens = u.input_tokens + excluded.input_tokens, output_tokens = u.output_tokens + excluded.output_tokens,
             answered = u.answered + excluded.answered + (u.waiting AND (u.member_id, u.conversation_id) IN (
                 SELECT member_id, conversation_id FROM new WHERE answers_earlier))::integer",
        traced,
        &column(&tallies, |((member, _), _)| *member),
        &column(&tallies, |((_, conversation), _)| *conversation),
        &column(&tallies, |(_, tally)| tally.inputs),
        &column(&tallies, |(_, tally)| tally.answered),
        &column(&tallies, |(_, tally)| tally.answers_earlier),
        &column(&tallies, |(_, tally)| tally.waiting),
        &column(&tallies, |(_, tally)| tally.model_calls),
        &column(&tallies, |(_, tally)| tally.tokens[0]),
        &column(&tallies, |(_, tally)| tally.tokens[1]),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
