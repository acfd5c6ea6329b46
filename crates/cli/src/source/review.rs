//! `custody source approve`, `withdraw` and `tool`.

use anyhow::{Result, bail, ensure};
use clap::Args;
use custody_client::{
    Member,
    proto::{
        credential_broker::v1::{GetToolRequest, Operation, OperationState},
        journal::v1::Effect,
    },
};
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::operations::{self, pick};
use crate::output::{Output, counted, one_line};

#[derive(Args)]
pub struct Choice {
    /// The source's id
    source: String,
    /// Names or ids
    #[arg(required_unless_present_any = ["all", "reads"], conflicts_with_all = ["all", "reads"])]
    operations: Vec<String>,
    /// Every operation that is not omitted
    #[arg(long)]
    all: bool,
    /// Every one of those that only reads
    #[arg(long, conflicts_with = "all")]
    reads: bool,
}

impl Choice {
    async fn operations(&self, caller: &Member) -> Result<Vec<Operation>> {
        let mut all: Vec<_> = caller.list_operations(&self.source).try_collect().await?;
        if !self.operations.is_empty() {
            return self.operations.iter().map(|named| pick(&all, named)).collect();
        }
        all.retain(|one| one.state() != OperationState::Omitted && (self.all || one.effect() == Effect::Read));
        ensure!(!all.is_empty(), "the source offers no such operation");
        Ok(all)
    }

    pub async fn approve(self, caller: &Member, effect: Option<&str>, output: Output) -> Result<()> {
        let mut chosen = self.operations(caller).await?;
        if let Some(omitted) = chosen.iter().find(|one| one.state() == OperationState::Omitted) {
            bail!("{} cannot be approved: {}", one_line(&omitted.name), one_line(&omitted.omit_reason));
        }
        let effect = effect.map(|word| if word == "read" { Effect::Read } else { Effect::Write });
        caller.approve_operations_as(&self.source, &chosen, effect.unwrap_or_default()).await?;
        for one in &mut chosen {
            one.set_state(OperationState::Approved);
            one.set_effect(effect.unwrap_or(one.effect()));
        }
        output.table(
            &["id", "name", "state", "effect", "destination"],
            &Vec::from_iter(chosen.iter().map(operations::record)),
        )
    }

    pub async fn withdraw(self, caller: &Member, output: Output) -> Result<()> {
        // If the user gave only ids, do not look them up: the OpenAPI document may be out of reach, or no longer have
        // the operation.
        let ids = if !self.operations.is_empty()
            && self.operations.iter().all(|named| uuid::Uuid::try_parse(named).is_ok())
        {
            self.operations
        } else {
            self.operations(caller).await?.into_iter().map(|one| one.id).collect()
        };
        let count = caller.withdraw_operations(&self.source, ids).await?;
        output.result(
            &json!({ "id": self.source, "withdrawn_count": count }),
            &format!("Withdrew {}.", counted(count, "approval", "approvals")),
        )
    }
}

pub async fn tool(caller: &Member, named: &str, review: Option<String>, output: Output) -> Result<()> {
    let operation_id = match &review {
        Some(source) => pick(&caller.list_operations(source).try_collect::<Vec<_>>().await?, named)?.id,
        None => operations::id(caller, named, None).await?,
    };
    let tool = caller
        .get_tool(GetToolRequest { operation_id, review_source_id: review.unwrap_or_default(), ..Default::default() })
        .await?;
    let mut record = operations::record(&tool.operation.unwrap_or_default());
    (record["description"], record["input_schema"]) = (tool.description.into(), tool.input_schema.parse::<Value>()?);
    output.result(&record, &format!("{record:#}"))
}
