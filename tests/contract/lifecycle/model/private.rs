//! The steps that write and delete what a member keeps for themselves: private state, and ratings.

use custody_tests::{
    run::{Read, allow},
    *,
};
use pb::state_record::Value;
use rand::RngExt;

use super::{
    Step, Trial,
    canary::{self, Field},
    world::{Kind, Source, State, Text},
    writes::{Taken, need},
};

impl Trial<'_> {
    /// Chooses a text that the member can read.
    fn readable(&mut self, member: usize, fits: impl Fn(&Text) -> bool) -> Option<usize> {
        self.choose(self.world.texts.len(), |world, one| {
            fits(&world.texts[one]) && world.reads(member, &world.texts[one])
        })
    }

    /// How a request names a space. Its name is its canary.
    pub fn space(&self, space: usize) -> pb::StateSpace {
        let conversation_id = self.world.texts[space].kind.home().map(|chat| self.chats[chat].clone());
        pb::StateSpace {
            conversation_id: conversation_id.unwrap_or_default(),
            name: canary::phrase((space, Field::Words)),
        }
    }

    /// Chooses one of the member's spaces that `fits`, or adds one to the model.
    fn space_in(&mut self, member: usize, chat: Option<usize>, fits: impl Fn(&Text) -> bool) -> usize {
        let known = self.readable(member, |text| text.kind == Kind::Space { chat } && fits(text));
        known.filter(|_| self.random.random_bool(0.7)).unwrap_or_else(|| {
            self.write(Kind::Space { chat }, member, []);
            self.world.texts.len() - 1
        })
    }

    /// Puts two records in a space, each of which may replace an earlier one. One of them follows the entries.
    async fn put_records(&mut self, caller: &Member, space: usize) -> Result<()> {
        let Text { kind, writer, sources, .. } = self.world.texts[space].clone();
        let chat = kind.home();
        let first = self.random.random_range(0..3);
        let mut puts = Vec::new();
        for (key, follows_entries) in [(first, true), (first + 1, false)] {
            self.world.withdraw(
                |_, text| matches!(text.kind, Kind::Record { space: of, key: has, .. } if (of, has) == (space, key)),
            );
            let last = chat.filter(|_| follows_entries).map_or(i64::MAX, |chat| self.world.chats[chat].head);
            let text = self.write(Kind::Record { chat, space, key, last }, writer, sources.clone());
            let value = if self.random.random_bool(0.3) {
                self.add_field(Field::Sealed);
                let signature = format!("{:A<16}", canary::word((self.world.texts.len() - 1, Field::Sealed)));
                Value::Block(pb::ProviderBlock { text, sealed: vec![signature] })
            } else {
                Value::Text(text)
            };
            let record = Some(pb::StateRecord { key: key.to_string(), value: Some(value), ..Default::default() });
            puts.push(pb::StatePut { record, follows_entries, ..Default::default() });
        }
        let request = pb::WriteStateRequest { space: Some(self.space(space)), puts, ..Default::default() };
        Ok(caller.write_state(request).await.map(drop)?)
    }

    /// Writes state in one of the member's chats, or in none.
    pub async fn keep_state(&mut self, member: usize) -> Taken {
        let chat = self.chat_of(member).filter(|_| self.random.random_bool(0.75));
        let space = self.space_in(member, chat, |_| true);
        self.put_records(&self.member(member), space).await.map(Some)
    }

    /// Runs a turn that writes state. It may read another chat and search the Library, which become sources of the space.
    pub async fn checkpoint(&mut self, member: usize) -> Taken {
        let chat = need!(self.chat_of(member));
        self.say_in(chat, member, String::new()).await?;
        let other = self.chat_of(member).filter(|other| *other != chat);
        let mut allowed = vec![allow(run::Kind::Library, "", &[Read])];
        allowed.extend(other.map(|other| pb::Allowance {
            disclose: true,
            ..allow(run::Kind::Conversation, &self.chats[other], &[Read])
        }));
        let turn = self.member(member).start_turn(run::turn(&self.chats[chat], &allowed)).await?;
        let claim = self.fleet.client("worker")?.worker().claim_run(&self.tenant.name, &turn.id, run::LEASE).await?;
        self.world.chats[chat].turn_takers.insert(member);

        let mut sources = self.maybe_search(claim.member()).await?;
        sources.extend(other.iter().flat_map(|other| self.world.all_of(*other)));
        // A text's sources do not say which author wrote in which chat, so a space gets at most one other chat.
        let space =
            self.space_in(member, Some(chat), |text| !text.sources.iter().any(|one| matches!(one, Source::Chat(_))));
        for text in self
            .world
            .texts(|text| text.state == State::Live && text.kind.is_record_of(space))
            .into_iter()
            .chain([space])
        {
            self.world.texts[text].sources.extend(&sources);
        }
        self.put_records(claim.member(), space).await?;
        // This comes last, since what a worker writes after it has read a space takes on that space's sources.
        let found = self.state_in(claim.member(), Some(chat)).await?;
        self.agree("a worker's state", &found, |text| {
            text.kind.is_state_in(Some(chat)) && self.world.reads(member, text)
        })?;
        claim.complete(Default::default()).await?;
        Ok(Some(()))
    }

    /// Rates an answer, which replaces any rating that the member gave it.
    pub async fn rate(&mut self, member: usize) -> Taken {
        let (_, chat, sequence) =
            need!(self.message_for(member, |world, text, _| world.texts[text].fields.contains(&Field::DataPart)));
        let rating = Kind::Rating { chat, sequence };
        self.world.withdraw(|_, text| (text.kind, text.writer) == (rating, member));
        let comment = self.write(rating, member, []);
        Ok(Some(self.member(member).rate_answer(&self.chats[chat], sequence, pb::Verdict::Good, &comment).await?))
    }

    /// Deletes one of the member's records, spaces or ratings.
    pub async fn discard(&mut self, step: Step, member: usize) -> Taken {
        let chosen = need!(self.readable(member, |text| matches!(
            (step, text.kind),
            (Step::DeleteRecord, Kind::Record { .. })
                | (Step::DeleteSpace, Kind::Space { .. })
                | (Step::DeleteRating, Kind::Rating { .. })
        )));
        let caller = self.member(member);
        match self.world.texts[chosen].kind {
            Kind::Record { space, key, .. } => {
                let space = Some(self.space(space));
                caller
                    .write_state(pb::WriteStateRequest {
                        space,
                        delete_keys: vec![key.to_string()],
                        ..Default::default()
                    })
                    .await?;
            }
            Kind::Rating { chat, sequence } => {
                caller.rate_answer(&self.chats[chat], sequence, pb::Verdict::Unspecified, "").await?
            }
            _ => caller.delete_state_space(self.space(chosen)).await?,
        }
        self.world.withdraw(|_, text| text.canary == chosen || text.kind.is_record_of(chosen));
        Ok(Some(()))
    }
}
