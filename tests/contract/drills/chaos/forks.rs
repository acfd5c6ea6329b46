//! A caller who grows a tree of branches and forks it, and the check that each fork has exactly its branch.

use custody_proto::audit::v1::Action;
use custody_tests::*;
use rand::{RngExt, rngs::StdRng};

use super::{
    history::History,
    promises::once_each,
    rig::Rig,
    workload::{CONTENT, Caller, label},
};
use crate::runtime::pocket;

/// The member who owns the source and its forks, and no other conversation.
pub const FORKER: &str = "forker";

#[derive(Default)]
pub struct Forks {
    pub source: String,
    /// For each of the source's entries, the labels of the branch that ends there.
    branches: Vec<Vec<String>>,
    /// The id of each fork that was acknowledged, and the labels that it must have.
    pub made: Vec<(String, Vec<String>)>,
}

impl Caller<'_> {
    /// Appends three entries that each follow a random earlier one, and forks a random branch.
    pub async fn fork(&self, forker: &Member, random: &mut StdRng) -> Result<()> {
        let forks = &self.history.forks;
        let source = forks.borrow().source.clone();
        let mut entries = Vec::new();
        for _ in 0..3 {
            let branches = &mut forks.borrow_mut().branches;
            let parent = random.random_range(0..=branches.len());
            let label = format!("b{}", branches.len() + 1);
            entries.push(pb::Entry {
                parent_sequence: Some(parent as i64),
                ..entry::message(&format!("{label} {CONTENT}"))
            });
            let earlier = parent.checked_sub(1).map_or(Vec::new(), |at| branches[at].clone());
            branches.push([earlier, vec![label]].concat());
        }
        let append = pb::AppendEntriesRequest { request_id: run::new_id(), ..entry::append(&source, entries) };
        self.persist(async || forker.entries().append_entries(append.clone()).await).await?;

        let at = random.random_range(0..forks.borrow().branches.len());
        let branch = forks.borrow().branches[at].clone();
        let fork = pb::ForkConversationRequest {
            request_id: run::new_id(),
            branch_sequence: at as i64 + 1,
            ..pocket::fork(&source)
        };
        let made = self.persist(async || forker.conversations().fork_conversation(fork.clone()).await).await?;
        let id = made.into_inner().conversation.unwrap_or_default().id;
        self.history.audited.borrow_mut().push((Action::ConversationCreate, id.clone()));
        forks.borrow_mut().made.push((id, branch));
        Ok(())
    }
}

pub async fn breaches(rig: &Rig, history: &History) -> Result<Vec<String>> {
    let forker = rig.member(FORKER);
    let made = history.forks.borrow().made.clone();
    let listed = work::all(forker.list_conversations()).await?.into_iter().map(|chat| chat.id).collect();
    let expected = made.iter().map(|(id, _)| id.clone()).collect();
    let mut breaches = once_each(expected, listed, |id| id == history.forks.borrow().source);
    for (id, branch) in made {
        let entries = forker.read(&id).await?;
        let is_numbered = entry::sequences(&entries) == Vec::from_iter(1..=branch.len() as i64);
        if !is_numbered || Vec::from_iter(entries.iter().map(label)) != branch {
            breaches.push(format!("{id} differs from its branch"));
        }
    }
    Ok(breaches)
}
