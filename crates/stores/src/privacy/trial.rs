//! The check's steps in order: each erasure, and after each a search of the stores.

use anyhow::{Context, Result};
use custody_client::proto::journal::v1::{ChosenEntries, Fate, Order, target::Target as Named};
use custody_trail::{Keys, anchor};

use super::{
    canary::Stage,
    export,
    finding::{Finding, Topic, fault_of},
    guards, orders,
    plant::Scene,
    reads,
    scan::{Reach, Scanner, Sightings},
    seal::UNSIGNED,
};
use crate::{Stores, verify::Inspection};

#[derive(Default)]
pub struct Trial {
    /// Where the canaries were found after each stage.
    pub sightings: Vec<(Stage, Sightings)>,
    pub orders: Vec<(Stage, Order)>,
    pub findings: Vec<Finding>,
}

impl Trial {
    /// Runs every stage. The last one erases the tenant.
    pub async fn run(scene: &Scene, stores: &Stores, scanner: &mut Scanner<'_>, keys: Option<&Keys>) -> Result<Self> {
        let mut trial = Self::default();
        let canaries = &scene.flock.canaries;
        let ids = &scene.ids;
        trial.sightings.push((Stage::Planting, scanner.scan(canaries, Reach::Everything).await?));
        trial.findings.extend(scanner.catalog_findings().await?);
        trial.findings.extend(reads::at_first(scene).await?);
        trial.findings.extend(guards::check(scene).await?);

        let entry =
            ChosenEntries { conversation_id: ids.chat_with_entry.clone(), sequences: vec![1], ..Default::default() };
        for (stage, target) in [
            (Stage::Entry, Some(Named::Entries(entry))),
            (Stage::Document, Some(Named::ItemId(ids.erased_document.clone()))),
            (Stage::Chat, Some(Named::ConversationId(ids.erased_chat.clone()))),
            (Stage::Member, Some(Named::MemberSubject(scene.subject.clone()))),
            (Stage::Release, None),
            (Stage::Tenant, Some(Named::Tenant(true))),
        ] {
            if stage == Stage::Member {
                trial.findings.extend(export::check(scene).await.context("cannot take the export")?);
            }
            let order = match target {
                Some(target) => orders::erase(&scene.operator, target, orders::REFERENCE).await,
                None => orders::release_holds(&scene.operator).await?.context("the tenant lists no erasure"),
            };
            let order = order.with_context(|| format!("{} failed", stage.name()))?;
            let reach = if stage == Stage::Tenant { Reach::Everything } else { Reach::Tenant };
            trial.sightings.push((stage, scanner.scan(canaries, reach).await?));
            let left = fault_of("REMAINS", Inspection::of(stores, order.id.parse()?).await?.leftovers());
            let claim = format!("After {}, a search by id finds only what is held or meant to stay", stage.name());
            trial.findings.push(Topic::Erasure.finding(claim, left));
            if stage == Stage::Member {
                let names_held =
                    order.done.iter().any(|one| one.fate() == Fate::Held && one.ids.contains(&ids.held_chat));
                let fault = (!names_held).then(|| "NOT LISTED".to_owned());
                trial
                    .findings
                    .push(Topic::Holds.finding("The member's receipt lists the chat that the hold kept", fault));
                trial.findings.push(reads::after_member(scene).await?);
            }
            trial.orders.push((stage, order));
        }

        for (stage, order) in &trial.orders {
            let anchored = match keys {
                Some(keys) => anchor(&scene.operator, order, keys).await.map_err(|error| format!("{error:#}")),
                None => Err(UNSIGNED.to_owned()),
            };
            let claim = format!("The signed trail anchors the receipt for {}", stage.name());
            trial.findings.push(Topic::Evidence.finding(claim, fault_of("NOT ANCHORED", anchored.err())));
        }
        Ok(trial)
    }
}
