//! A backup, then steps that only take away, and then a restore. The world must be as those steps left it.

use anyhow::ensure;
use custody_tests::Result;
use rand::seq::SliceRandom;

use super::{
    Step::{self, *},
    Trial,
};

/// The steps taken between a backup and its restore. A clean-up is not among them, since what it removed comes back as
/// deleted until the next one.
const LATER: [Step; 16] = [
    Retract,
    Suspend,
    UnshareChat,
    UnshareDocument,
    UnshareProject,
    DeleteChat,
    DeleteDocument,
    DeleteProject,
    DeleteRecord,
    DeleteSpace,
    DeleteRating,
    EraseEntry,
    EraseChat,
    EraseDocument,
    EraseMember,
    PassOnAndErase,
];

impl Trial<'_> {
    pub async fn restore(&mut self, whole_fleet: bool) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let name = self.tenant.name.clone();
        let mut later = LATER;
        let place = folder.path().to_str().unwrap();
        let fleet = self.fleet;
        let run = async |verb, more: &[&str]| {
            let command = if whole_fleet { vec![verb, place] } else { vec!["tenant", verb, &name, place] };
            fleet.run(&[&command, more].concat()).await
        };
        self.settle().await?;
        run("backup", &[]).await?;
        later.shuffle(&mut self.random);
        // A hold comes first. After a restore, it also keeps what was deleted before it was placed.
        let steps = [&[Hold], &later[..8]].concat();
        for step in &steps {
            self.take(*step).await?;
        }
        println!("restoring after {steps:?}");
        run("restore", &["--yes"]).await?;
        self.settle().await?;
        // A restore applies retractions before erasures, so a fork can get a retraction of a copy that had been erased first.
        for (chat, id) in self.world.chats.iter_mut().zip(&self.chats) {
            if let [head] =
                &fleet.select(&format!("SELECT head::text FROM journal.conversations WHERE id = '{id}'")).await?[..]
            {
                let head = head.parse()?;
                ensure!(head == chat.head || chat.is_fork && head > chat.head, "a restore has moved a head");
                chat.head = head;
            }
        }
        Ok(())
    }
}
