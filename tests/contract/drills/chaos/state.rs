//! Callers who compete to raise one count in private state, and the check that none of their writes is lost.

use std::collections::BTreeMap;

use custody_client::Error;
use custody_tests::{state::put, *};

use super::{
    history::History,
    promises::once_each,
    rig::Rig,
    workload::{CONTENT, Caller},
};
use crate::runtime::pocket::{read, write};

/// The key of the record that counts the others.
pub const COUNT: &str = "count";

/// A write that was not refused.
pub struct StateWrite {
    pub key: String,
    /// The version that it was acknowledged with. `None` if its caller gave up, so it may or may not exist.
    pub version: Option<i64>,
}

fn count_in(record: &pb::StateRecord) -> Result<usize> {
    let Some(pb::state_record::Value::Text(text)) = &record.value else { anyhow::bail!("the count is not text") };
    Ok(text.parse()?)
}

impl Caller<'_> {
    /// Adds a record and raises the count in one write, unless the count has changed since it was read.
    pub async fn write_state(&self, key: String, gives_up: bool) -> Result<()> {
        let chat = self.history.workspace.borrow().clone();
        let ask = pb::ReadStateRequest { keys: vec![COUNT.into()], ..read(&chat) };
        let Some(found) = self.attempt(self.owner.read_state(ask)).await? else { return Ok(()) };
        let (count, version) = match found.records.first() {
            Some(record) => (count_in(record)?, record.version),
            None => (0, 0),
        };
        let raised = pb::StatePut { expected_version: Some(version), ..put(COUNT, &(count + 1).to_string()) };
        let puts = [raised, put(&key, &format!("{CONTENT} {}", fake_key()))];
        let request = pb::WriteStateRequest { request_id: run::new_id(), ..write(&chat, puts) };
        let call = async || match self.owner.state().write_state(request.clone()).await.map_err(Error::from) {
            Err(error) if error.reason() == Some(Reason::VersionStale) => Ok(None),
            written => written.map(|written| Some(written.get_ref().version)),
        };
        let answer = if gives_up { self.attempt(call()).await? } else { Some(self.persist(call).await?) };
        if answer != Some(None) {
            self.history.state_writes.borrow_mut().push(StateWrite { key, version: answer.flatten() });
        }
        Ok(())
    }
}

pub async fn breaches(rig: &Rig, history: &History) -> Result<Vec<String>> {
    let mut request = read(&history.workspace.borrow());
    let mut records = BTreeMap::new();
    loop {
        let page = rig.owner.read_state(request.clone()).await?;
        records.extend(page.records.into_iter().map(|record| (record.key.clone(), record)));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    let count = records.remove(COUNT).as_ref().map_or(Ok(0), count_in)?;

    let writes = history.state_writes.borrow();
    let named = |key: &str, version: i64| format!("{key} at version {version}");
    let acknowledged = writes.iter().filter_map(|write| Some(named(&write.key, write.version?))).collect();
    let stored = records.values().map(|record| named(&record.key, record.version)).collect();
    let was_given_up =
        |name: &str| writes.iter().any(|write| write.version.is_none() && name.split(' ').next() == Some(&write.key));
    let mut breaches = once_each(acknowledged, stored, was_given_up);
    breaches.extend((count != records.len()).then(|| format!("the count is {count}, for {} writes", records.len())));
    Ok(breaches)
}
