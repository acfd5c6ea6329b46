//! Seeded sequences of changes by several members. After each, every read path must agree with `world`.
//! `CUSTODY_SEED` chooses other sequences.

mod reads;
mod steps;
mod world;

use std::collections::BTreeSet;

use custody_tests::{library::*, run::Kind, *};
use futures::future::try_join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

use self::{
    steps::{COMMON, RARE},
    world::{Group, Item, MEMBERS, Version, World},
};

const SUBJECTS: [&str; MEMBERS] = ["admin", "one", "two"];

fn title(item: usize) -> String {
    format!("item {item}")
}

fn text((item, number): Version) -> String {
    format!("common item {item} version {number}")
}

/// The model, and the real object in the fleet for each of its parts.
struct Trial {
    world: World,
    random: StdRng,
    paused: bool,
    members: [Member; MEMBERS],
    items: Vec<pb::Item>,
    chats: Vec<String>,
    projects: Vec<String>,
    links: Vec<pb::Link>,
}

impl Trial {
    async fn new(tenant: &Tenant, seed: u64, paused: bool) -> Result<Self> {
        let mut world = World::default();
        let members = SUBJECTS.map(|subject| tenant.member(subject));
        let mut items = Vec::new();
        let mut chats = Vec::new();
        let mut projects = Vec::new();
        use Kind::*;
        let owned =
            [(Document, 0), (Document, 1), (Document, 2), (Artifact, 1), (Artifact, 2), (Prompt, 0), (Collection, 1)];
        for (item, (kind, owner)) in owned.into_iter().enumerate() {
            items.push(match kind {
                Prompt | Collection => members[owner].create_item(kind, &title(item), "").await?,
                _ => members[owner].upload_item(header(kind, &title(item)), text((item, 1)).as_bytes()).await?,
            });
            let (readers, projects, holds) = Default::default();
            world.items.push(Item { kind, owner, latest: 1, deleted: false, readers, projects, corpus: None, holds });
            world.indexed.extend((kind == Document).then_some((item, 1)));
        }
        for (owner, member) in members.iter().enumerate() {
            chats.push(member.chat(&[&format!("common chat {owner}")]).await?);
            world.chats.push(Group { owner, members: [owner].into() });
        }
        for owner in [1, 2] {
            projects.push(members[owner].create_project("A project").await?.id);
            world.projects.push(Group { owner, members: [owner].into() });
        }
        tenant.indexed().await?;
        Ok(Self {
            world,
            random: StdRng::seed_from_u64(seed),
            paused,
            members,
            items,
            chats,
            projects,
            links: Vec::new(),
        })
    }
}

async fn run(fleet: &Fleet, paused: bool) -> Result<()> {
    let tenant = fleet.new_tenant().await?;
    let seed = std::env::var("CUSTODY_SEED").map_or(Ok(1), |seed| seed.parse::<u64>())?;
    let mut trial = Trial::new(&tenant, 2 * seed + u64::from(paused), paused).await?;
    let _frozen = if paused { Some(fleet.hold("LOCK TABLE retrieval.scopes IN EXCLUSIVE MODE").await?) } else { None };
    let mut early = [COMMON; 2].concat();
    let mut late = [&COMMON[..], &RARE].concat();
    early.shuffle(&mut trial.random);
    late.shuffle(&mut trial.random);

    let mut done = BTreeSet::new();
    let mut denials = 0;
    let mut mounts = 0;
    for step in [early, late].concat() {
        denials += usize::from(!trial.step(step, false).await?);
        done.extend(trial.step(step, true).await?.then_some(step));
        if !paused {
            tenant.indexed().await?;
        }
        try_join_all((0..MEMBERS).map(|member| trial.check(member))).await?;
        let chat = trial.random.random_range(0..MEMBERS);
        let member = if trial.random.random() { chat } else { trial.random.random_range(0..MEMBERS) };
        mounts += trial.mounts_agree(member, chat).await?;
    }
    assert!(done.len() >= 18 && denials > 20 && mounts > 20, "too little was tried: {done:?}, {denials}, {mounts}");
    Ok(())
}

#[tokio::test]
async fn every_read_path_agrees_with_the_model_while_the_indexer_runs() -> Result<()> {
    run(Fleet::shared_with_s3().await?, false).await
}

#[tokio::test]
async fn every_read_path_agrees_with_the_model_while_the_indexer_is_paused() -> Result<()> {
    run(&Fleet::own().await?, true).await
}
