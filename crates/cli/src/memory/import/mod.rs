//! `custody memory import`. The memories of different users never land together unless the command says so.

mod save;

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use custody_client::proto::date_time;
use custody_transcript::Remembered;
use serde_json::json;

use crate::{
    input::Input,
    output::{self, Output, counted, progress},
    project,
    target::{Target, has_claim},
};

#[derive(Args)]
pub struct Import {
    /// Each has "text", and any of "title", "type", "importance", "tags" or "categories", "metadata", "created_at", "updated_at" and "expires_at"
    file: Input,
    /// Also save those that you have already saved, and those that the file has twice
    #[arg(long)]
    allow_duplicates: bool,
    /// Save only the memories that have this "user_id"
    #[arg(long, value_name = "USER_ID", conflicts_with = "map")]
    user: Option<String>,
    /// Save the memories that have this "user_id" as this member. Repeat it for each; =MEMBER takes those that have none
    #[arg(long, value_name = "USER_ID=MEMBER")]
    map: Vec<String>,
}

impl Import {
    pub async fn run(self, target: &Target, project: Option<&str>, output: Output) -> Result<()> {
        let file = &self.file;
        let untouched = || format!("nothing was imported from {file}");
        let (mut all, surrogates) = custody_transcript::read_memories(file.open_blocking()?).with_context(untouched)?;
        let total = all.len();
        if let Some(user) = &self.user {
            all.retain(|one| one.user_id == *user);
            ensure!(!all.is_empty(), "no memory in {file} has the \"user_id\" that --user gives");
        }
        let chosen = all.len();

        let mut scopes = Vec::new();
        let now = chrono::Utc::now();
        for (subject, mut theirs) in self.by_member(all).with_context(untouched)? {
            // Nobody could ever read a memory that has expired, and the service could not tell that it was saved before.
            theirs.retain(|one| one.memory.expire_time.and_then(date_time).is_none_or(|time| time > now));
            let member = match subject {
                Some(subject) => target.gateway()?.member(&target.tenant(), subject)?,
                None => target.member()?,
            };
            let memories = match project {
                Some(named) => member.project_memories(&project::id(&member, named).await?),
                None => member.own_memories(),
            };
            scopes.push((memories.allowing_duplicates(self.allow_duplicates), theirs));
        }
        let live = scopes.iter().map(|(_, theirs)| theirs.len()).sum();
        let bar = progress("Saving", live);
        let mut repeated = 0;
        for (memories, theirs) in &scopes {
            repeated += save::save(memories, theirs, &bar).await.with_context(|| format!("cannot import {file}"))?;
        }
        drop(bar);

        let notes = [
            (chosen - live, "had already expired, and did not need saving"),
            (repeated, "had already been saved; --allow-duplicates saves them again"),
            (total - chosen, "did not have that \"user_id\""),
            (surrogates, "of the file's characters had been cut in half, and became U+FFFD"),
        ];
        for (count, what) in notes.into_iter().filter(|(count, _)| *count > 0) {
            output::note(&format!("note: {count} {what}"));
        }
        let record = json!({ "imported": live - repeated, "already_saved": repeated, "expired": chosen - live });
        output.result(&record, &format!("Imported {}.", counted(live - repeated, "memory", "memories")))
    }

    /// Groups the memories by the member who is to save them. `None` is the caller.
    fn by_member(&self, all: Vec<Remembered>) -> Result<BTreeMap<Option<&str>, Vec<Remembered>>> {
        if self.map.is_empty() {
            let users: HashSet<_> = all.iter().map(|one| &one.user_id).filter(|user| !user.is_empty()).collect();
            ensure!(
                users.len() <= 1,
                "the file holds the memories of {} users, by their \"user_id\"; choose one with --user USER_ID, or give \
                 each a member with --map USER_ID=MEMBER",
                users.len()
            );
            return Ok([(None, all)].into());
        }
        ensure!(!has_claim(), "a claim acts for one member, so it cannot use --map");
        let mut members = BTreeMap::new();
        for pair in &self.map {
            let pair = pair.rsplit_once('=').filter(|(_, member)| !member.is_empty());
            let (user, member) = pair.context("write each --map as USER_ID=MEMBER")?;
            ensure!(
                members.insert(user, member).is_none_or(|other| other == member),
                "--map gives one user two members"
            );
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for one in all {
            let Some(member) = members.get(one.user_id.as_str()) else {
                let (has, form) = if one.user_id.is_empty() { ("no", "") } else { ("an unmapped", "USER_ID") };
                bail!("memory {}, on line {}, has {has} \"user_id\"; add --map {form}=MEMBER", one.number, one.line);
            };
            groups.entry(Some(*member)).or_default().push(one);
        }
        Ok(groups)
    }
}
