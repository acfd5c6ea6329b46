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

/// What is to be added to the usage counts, as the arguments of the SQL function `add_usage`.
pub struct Tallies {
    pub members: Vec<Uuid>,
    pub conversations: Vec<Uuid>,
    pub inputs: Vec<i64>,
    pub answered: Vec<i64>,
    pub answer_earlier: Vec<bool>,
    pub waiting: Vec<bool>,
    pub model_calls: Vec<i64>,
    pub input_tokens: Vec<i64>,
    pub output_tokens: Vec<i64>,
}

impl Tallies {
    /// The messages must be sorted by sequence.
    pub fn of_entries(messages: impl Iterator<Item = (MemberId, ConversationId, Counted)>) -> Self {
        let mut tallies = BTreeMap::<_, Tally>::new();
        for (member, conversation, Counted { is_input, tokens, .. }) in messages {
            let tally = tallies.entry((member.0, conversation.0)).or_default();
            tally.answers_earlier |= !is_input && tally.inputs == 0;
            tally.answered += i64::from(!is_input && tally.waiting);
            tally.inputs += i64::from(is_input);
            tally.waiting = is_input;
            tokens.into_iter().for_each(|tokens| tally.add_call(tokens));
        }
        let tallies = Vec::from_iter(tallies);
        Self {
            members: column(&tallies, |((member, _), _)| *member),
            conversations: column(&tallies, |((_, conversation), _)| *conversation),
            inputs: column(&tallies, |(_, tally)| tally.inputs),
            answered: column(&tallies, |(_, tally)| tally.answered),
            answer_earlier: column(&tallies, |(_, tally)| tally.answers_earlier),
            waiting: column(&tallies, |(_, tally)| tally.waiting),
            model_calls: column(&tallies, |(_, tally)| tally.model_calls),
            input_tokens: column(&tallies, |(_, tally)| tally.tokens[0]),
            output_tokens: column(&tallies, |(_, tally)| tally.tokens[1]),
        }
    }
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
    if tally.model_calls == 0 {
        return Ok(());
    }
    sql::query!(
        "SELECT journal.add_usage(true, ARRAY[$1::uuid], ARRAY[$2::uuid], '{0}', '{0}', '{false}', '{false}', ARRAY[$3::bigint],
                                  ARRAY[$4::bigint], ARRAY[$5::bigint])",
        member,
        room.map(Uuid::from).unwrap_or_default(),
        tally.model_calls,
        tally.tokens[0],
        tally.tokens[1],
    )
    .fetch_one(&mut **tx)
    .await?;
    Ok(())
}
