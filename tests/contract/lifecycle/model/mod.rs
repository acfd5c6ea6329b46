//! Seeded sequences of all that members, workers and administrators do, with a canary in every text. After each step, every read
//! path, every export and the database must agree with `world`.
//!
//! `CUSTODY_SEED` chooses the first sequence, `CUSTODY_SEQUENCES` how many follow, and `CUSTODY_STEPS` their length. A new kind
//! of data gets a `Kind` in `world`, a step that writes it, and a path in `reads`.

mod canary;
mod changes;
mod chats;
mod private;
mod reads;
mod removal;
mod restore;
mod world;
mod writes;

use std::collections::BTreeSet;

use anyhow::Context;
use canary::Field;
use custody_tests::{order::Target, *};
use rand::{
    SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom, SliceRandom},
};
use world::{Kind, Set, Source, Standing, State, Text, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Say,
    Import,
    Summarize,
    Revise,
    Remember,
    KeepItem,
    Weigh,
    Log,
    Work,
    Relabel,
    Fork,
    KeepState,
    Checkpoint,
    Rate,
    ShareChat,
    ShareDocument,
    ShareProject,
    Retract,
    Suspend,
    DeleteChat,
    DeleteDocument,
    DeleteProject,
    DeleteRecord,
    DeleteSpace,
    DeleteRating,
    Hold,
    CleanUp,
    EraseEntry,
    EraseChat,
    EraseDocument,
    EraseMember,
    PassOnAndErase,
    /// The steps that unshare only end a share, and never make one.
    UnshareChat,
    UnshareDocument,
    UnshareProject,
    /// A restore step makes a backup, takes some removal steps, and restores.
    RestoreFleet,
    RestoreTenant,
}

/// The steps that write. Each removal follows one to three of them.
const WRITES: [Step; 23] = {
    use Step::*;
    [
        Say,
        Say,
        Import,
        Summarize,
        Revise,
        Remember,
        Remember,
        KeepItem,
        Weigh,
        Log,
        Work,
        Work,
        Relabel,
        Fork,
        Fork,
        KeepState,
        KeepState,
        Checkpoint,
        Rate,
        Rate,
        ShareChat,
        ShareDocument,
        ShareProject,
    ]
};
const REMOVALS: [Step; 21] = {
    use Step::*;
    [
        Retract,
        Retract,
        Suspend,
        DeleteChat,
        DeleteDocument,
        DeleteProject,
        DeleteRecord,
        DeleteSpace,
        DeleteRating,
        UnshareChat,
        Hold,
        Hold,
        CleanUp,
        EraseEntry,
        EraseEntry,
        EraseChat,
        EraseDocument,
        EraseMember,
        PassOnAndErase,
        RestoreFleet,
        RestoreTenant,
    ]
};

/// The model, and the id in the fleet of each of its parts.
struct Trial<'a> {
    fleet: &'a Fleet,
    tenant: Tenant,
    world: World,
    random: StdRng,
    chats: Vec<String>,
    projects: Vec<String>,
    documents: Vec<pb::Item>,
    /// Each hold's target and its id.
    holds: Vec<(Source, String)>,
    /// The texts that were appended with an import key.
    imported: Vec<usize>,
}

fn subject(member: usize) -> String {
    format!("member{member}")
}

impl Trial<'_> {
    fn member(&self, member: usize) -> Member {
        self.tenant.member(&subject(member))
    }

    /// Adds a text to the model, and returns its canary.
    fn write(&mut self, kind: Kind, writer: usize, sources: impl IntoIterator<Item = Source>) -> String {
        let canary = self.world.texts.len();
        let sources = sources.into_iter().collect();
        let fields = vec![Field::Words];
        self.world.texts.push(Text {
            kind,
            writer,
            sources,
            state: State::Live,
            canary,
            fields,
            originals: Set::new(),
        });
        canary::phrase((canary, Field::Words))
    }

    /// Chooses a random number below `count` for which `fits` is true.
    fn choose(&mut self, count: usize, fits: impl Fn(&World, usize) -> bool) -> Option<usize> {
        (0..count).filter(|one| fits(&self.world, *one)).choose(&mut self.random)
    }

    fn chat_of(&mut self, member: usize) -> Option<usize> {
        self.choose(self.chats.len(), |world, chat| world.chats[chat].admits(member))
    }

    fn project_of(&mut self, member: usize) -> Option<usize> {
        self.choose(self.projects.len(), |world, project| world.projects[project].admits(member))
    }

    /// Replenishes the world and takes a step. Returns whether there was anything to take it with.
    async fn step(&mut self, step: Step) -> Result<bool> {
        self.replenish().await?;
        match step {
            Step::RestoreFleet | Step::RestoreTenant => self.restore(step == Step::RestoreFleet).await.map(|()| true),
            _ => self.take(step).await,
        }
    }

    /// Takes a step without replenishing the world first.
    async fn take(&mut self, step: Step) -> Result<bool> {
        use Step::*;
        let mut members =
            Vec::from_iter((0..self.world.members.len()).filter(|one| self.world.members[*one] == Standing::Open));
        members.shuffle(&mut self.random);
        for member in members {
            let done = match step {
                Say | Import => self.say(member, step == Import).await?,
                Summarize => self.summarize(member).await?,
                Revise => self.revise(member).await?,
                Remember => self.remember(member).await?,
                KeepItem => self.keep_item(member).await?,
                Weigh => self.weigh(member).await?,
                Log => self.log(member).await?,
                Work => self.work(member).await?,
                Relabel => self.relabel(member).await?,
                Fork => self.fork(member).await?,
                KeepState => self.keep_state(member).await?,
                Checkpoint => self.checkpoint(member).await?,
                Rate => self.rate(member).await?,
                DeleteRecord | DeleteSpace | DeleteRating => self.discard(step, member).await?,
                ShareChat | ShareDocument | ShareProject => self.share(step, member).await?,
                UnshareChat | UnshareDocument | UnshareProject => self.unshare(step, member).await?,
                RestoreFleet | RestoreTenant => unreachable!("no member takes these"),
                Retract => self.retract(member).await?,
                Suspend => self.suspend(member).await?,
                DeleteChat | DeleteDocument | DeleteProject => self.delete(step, member).await?,
                Hold => self.hold(member).await?,
                CleanUp => self.clean_up().await?,
                EraseEntry | EraseChat | EraseDocument | EraseMember | PassOnAndErase => {
                    self.erase(step, member).await?
                }
            };
            if done.is_some() {
                return self.settle().await.map(|()| true);
            }
        }
        self.settle().await.map(|()| false)
    }

    /// Waits until the tenant's background work is done.
    async fn settle(&self) -> Result<()> {
        let waiting = format!(
            "SELECT consumer FROM journal.outbox WHERE tenant_id = '{}' AND consumer ~ '^(parcels|orders|deleted|retrieval|documents|restored|rebuilds)' LIMIT 1",
            self.tenant.id
        );
        eventually("the fleet is at rest", async || Ok(self.fleet.select(&waiting).await?.is_empty().then_some(())))
            .await
    }
}

/// Runs one trial, and returns the steps that it took.
async fn run(fleet: &Fleet, seed: u64, length: usize) -> Result<BTreeSet<Step>> {
    let tenant = fleet.new_tenant().await?;
    let random = StdRng::seed_from_u64(seed);
    let (world, chats, projects, documents, holds, imported) = Default::default();
    let mut trial = Trial { fleet, tenant, world, random, chats, projects, documents, holds, imported };
    let mut steps = Vec::from(WRITES);
    while steps.len() < length {
        let mut removals = REMOVALS;
        removals.shuffle(&mut trial.random);
        for removal in removals {
            let count = (1..=3).choose(&mut trial.random).unwrap_or_default();
            steps.extend(WRITES.sample(&mut trial.random, count).chain([&removal]));
        }
    }
    let mut taken = Vec::new();
    for (place, step) in steps.into_iter().enumerate() {
        let context = format!("seed {seed}, at {step:?} after {:?}", &taken[taken.len().saturating_sub(8)..]);
        taken.extend(trial.step(step).await.context(context.clone())?.then_some(step));
        // The opening writes only fill the world, so they are checked together.
        if place + 1 >= WRITES.len() {
            trial.check().await.context(context)?;
        }
    }

    for (_, hold) in &trial.holds {
        trial.tenant.governance().release_hold(hold).await?;
    }
    trial.settle().await?;
    trial.tenant.erase(Target::Tenant(true)).await?;
    assert!(!fleet.dump(&trial.tenant.id).await?.holds("canary"), "seed {seed}: the tenant's erasure left a text");
    assert_eq!(fleet.keys(&trial.tenant.id).await?, [""; 0]);
    Ok(taken.into_iter().collect())
}

#[tokio::test]
async fn nothing_erased_or_barred_is_readable_and_nothing_else_is_lost() -> Result<()> {
    // Its own, since a restore takes all of it.
    let fleet = &Fleet::with(|options| options.model = true).await?;
    let first = knob("CUSTODY_SEED", 1)?;
    let mut taken = BTreeSet::new();
    for seed in first..first + knob("CUSTODY_SEQUENCES", 1)? {
        taken.extend(run(fleet, seed, knob("CUSTODY_STEPS", 50)? as usize).await?);
    }
    assert!(taken.len() >= 29, "too little was tried: {taken:?}");
    Ok(())
}
