//! A backup from before the faults is restored after them. Something is taken away just before each fault, so the faults meet
//! acts on their way to the ledger.

use custody_tests::{
    memory::{Notes, note},
    *,
};
use tempfile::TempDir;

use super::rig::Rig;

const WRITES: &str = "SELECT id FROM credential_broker.receipts WHERE status = 3 ORDER BY id";

pub struct Backup {
    folder: TempDir,
    keeper: Member,
    /// A shared chat and a memory for each fault, and one more pair that stays.
    things: Vec<(String, String)>,
}

impl Backup {
    pub async fn make(rig: &Rig, faults: usize) -> Result<Self> {
        let keeper = rig.member("keeper");
        let folder = tempfile::tempdir()?;
        let mut things = Vec::new();
        for at in 0..=faults {
            let memory = keeper.own_memories().save(note(&format!("kept {at}"))).await?;
            things.push((keeper.chat_with("visitor", Role::Viewer, &[]).await?, memory.id));
        }
        rig.fleet.run(&["backup", folder.path().to_str().unwrap()]).await?;
        Ok(Self { folder, keeper, things })
    }

    pub async fn take_away(&self, at: usize) -> Result<()> {
        let (chat, memory) = &self.things[at];
        eventually("a chat is unshared", async || Ok(self.keeper.unshare_conversation(chat, "visitor").await.ok()))
            .await?;
        eventually("a memory is deleted", async || Ok(self.keeper.own_memories().delete(memory).await.ok()))
            .await
            .map(drop)
    }

    /// The outside writes that have succeeded.
    pub async fn writes(rig: &Rig) -> Result<Vec<String>> {
        rig.fleet.select(WRITES).await
    }

    pub async fn restore_and_check(&self, rig: &Rig, writes: &[String]) -> Result<()> {
        rig.fleet.ledger_is_level().await?;
        rig.fleet.run(&["restore", self.folder.path().to_str().unwrap(), "--yes"]).await?;
        let visitor = rig.tenant.member("visitor");
        let kept = self.things.last().unwrap();
        let readable =
            eventually("members are served", async || Ok(work::all(visitor.list_conversations()).await.ok())).await?;
        assert_eq!(Vec::from_iter(readable.iter().map(|chat| &chat.id)), [&kept.0]);
        let memories = rig.tenant.member("keeper").own_memories().all(memory::State::Active).await?;
        assert_eq!(Vec::from_iter(memories.iter().map(|memory| &memory.id)), [&kept.1]);
        let restored = Self::writes(rig).await?;
        assert!(!writes.is_empty() && writes.iter().all(|id| restored.contains(id)), "the receipt of a write is lost");
        Ok(())
    }
}
