//! The steps that each kind of order takes. An order stores the name of its next one, so no name may change.

use custody_runtime::{Error, Result};

use super::{Order, OrderKind, Target};

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    StopWrites,
    Members,
    Conversations,
    Items,
    Projects,
    Entries,
    Copies,
    Summaries,
    Files,
    Whole,
}

impl Step {
    pub fn all(order: &Order) -> &'static [Self] {
        use Step::*;
        match (order.kind, &order.target) {
            (OrderKind::Erasure, Target::Tenant) => &[StopWrites, Members, Files, Whole],
            (OrderKind::Erasure, Target::Member(_)) => {
                &[StopWrites, Conversations, Items, Files, Projects, Entries, Summaries, Whole]
            }
            (OrderKind::Erasure, Target::Conversation(_)) => &[Conversations, Copies, Summaries, Whole],
            (OrderKind::Erasure, Target::Entries(..)) => &[Entries, Copies, Summaries, Whole],
            (OrderKind::Erasure, Target::Item(_)) => &[Items, Summaries, Whole],
            (OrderKind::CleanUp, _) => &[Conversations, Items, Whole],
            _ => &[Whole],
        }
    }

    /// Returns the name under which a step is stored. `None` means that every step is done.
    pub fn name(step: Option<&Self>) -> &'static str {
        match step {
            Some(Self::StopWrites) => "fence",
            Some(Self::Members) => "members",
            Some(Self::Conversations) => "conversations",
            Some(Self::Items) => "items",
            Some(Self::Projects) => "projects",
            Some(Self::Entries) => "entries",
            Some(Self::Copies) => "copies",
            Some(Self::Summaries) => "summaries",
            Some(Self::Files) => "files",
            Some(Self::Whole) => "whole",
            None => "finish",
        }
    }

    /// Returns how many of its steps an order has finished. Fails on a step from a later release, which leaves the
    /// order to a replica that knows it.
    pub fn done(order: &Order) -> Result<usize> {
        let steps = Self::all(order);
        let done = (0..=steps.len()).find(|at| order.step == "start" || order.step == Self::name(steps.get(*at)));
        done.ok_or_else(|| Error::internal("an unknown step"))
    }
}
