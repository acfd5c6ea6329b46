//! Checks an export line by line, holding only the tree's frontier.

use anyhow::{Context, Result, bail, ensure};
use custody_proto::audit::v1::{Action, Event};

use crate::{Checkpoint, Frontier, Keys, leaf, line::Line};

pub struct Verifier {
    keys: Keys,
    /// A checkpoint that was obtained separately from the export, and that the export must reach and match.
    pinned: Option<Checkpoint>,
    has_met_pinned: bool,
    frontier: Option<Frontier>,
    first: u64,
    /// The last checkpoint in the export whose signature was verified.
    signed: Option<Checkpoint>,
    /// How many events have expired, according to the trail's own events.
    expired: u64,
    restores: u64,
}

#[derive(Debug)]
pub struct Verified {
    pub first_position: u64,
    pub checkpoint: Checkpoint,
    pub restores: u64,
}

impl Verifier {
    pub fn new(keys: Keys, pinned: Option<&str>) -> Result<Self> {
        let pinned = pinned.map(|note| keys.open(note)).transpose().context("the given checkpoint is refused")?;
        Ok(Self {
            keys,
            pinned,
            has_met_pinned: false,
            frontier: None,
            first: 0,
            signed: None,
            expired: 0,
            restores: 0,
        })
    }

    pub fn read(&mut self, line: &str) -> Result<()> {
        match Line::parse(line).context("it is not a line of an export, or has been changed")? {
            Line::Start(frontier) => match &self.frontier {
                None => (self.first, self.frontier) = (frontier.size(), Some(frontier)),
                Some(own) => {
                    ensure!(*own == frontier, "it does not start where the events before it end, at {}", own.size())
                }
            },
            Line::Event(event) => self.add(&event)?,
            Line::Checkpoint(note) => {
                let checkpoint = self.keys.open(&note).context("its checkpoint is refused")?;
                let own = self.own()?;
                ensure!(checkpoint.size == own.size(), "it covers {} events, and {} came", checkpoint.size, own.size());
                ensure!(checkpoint.root == own.root(), "the events before it are not the ones that it signs");
                self.signed = Some(checkpoint);
            }
        }
        self.compare()
    }

    fn own(&mut self) -> Result<&mut Frontier> {
        self.frontier.as_mut().context("the line that starts the export is missing")
    }

    fn add(&mut self, event: &Event) -> Result<()> {
        let own = self.own()?;
        ensure!(event.position as u64 == own.size(), "the event at {} is missing or out of order", own.size());
        own.push(leaf(event));
        match event.action() {
            Action::TrailExpire => self.expired = self.expired.max(event.count as u64),
            Action::TrailRestore => self.restores += 1,
            _ => {}
        }
        Ok(())
    }

    fn compare(&mut self) -> Result<()> {
        if let Some((pinned, own)) = self.pinned.as_ref().zip(self.frontier.as_ref())
            && pinned.size == own.size()
        {
            ensure!(
                pinned.root == own.root(),
                "the first {} events are not those of the given checkpoint{}",
                own.size(),
                self.hint()
            );
            self.has_met_pinned = true;
        }
        Ok(())
    }

    fn hint(&self) -> &'static str {
        if self.restores > 0 { "; the trail records a restore, which loses the events after its backup" } else { "" }
    }

    /// Makes the final checks. If `continues` is set, the export continues an earlier one, and so may start where the
    /// pinned checkpoint ends.
    pub fn finish(self, continues: bool) -> Result<Verified> {
        let size = self.frontier.as_ref().context("the export is empty")?.size();
        let hint = self.hint();
        let checkpoint = self.signed.filter(|signed| signed.size == size);
        let checkpoint = checkpoint.context("no checkpoint signs the last events; the export has been cut short")?;
        match &self.pinned {
            Some(pinned) if pinned.tenant_id != checkpoint.tenant_id => {
                bail!("the given checkpoint is another tenant's")
            }
            Some(pinned) if pinned.size > size => {
                bail!("it ends at {size}, and the given checkpoint has {} events{hint}", pinned.size)
            }
            Some(pinned) if !self.has_met_pinned => {
                bail!(
                    "it starts at {}, after the given checkpoint's {} events; if those expired, give a later one",
                    self.first,
                    pinned.size
                )
            }
            _ => {}
        }
        let follows = continues && self.pinned.is_some();
        ensure!(
            follows || self.first <= self.expired,
            "its first {} events are missing, and no expiry accounts for that",
            self.first
        );
        Ok(Verified { first_position: self.first, checkpoint, restores: self.restores })
    }
}
