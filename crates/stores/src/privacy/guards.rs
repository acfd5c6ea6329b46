//! Tries what must be refused: erasing what is held, and destroying or probing data as one administrator alone.

use anyhow::Result;
use custody_client::{
    Governance, Member,
    proto::{
        Duration,
        journal::v1::{RedactionPattern, RedactionPolicy, RetentionPolicy, target::Target as Named},
    },
};
use futures::TryStreamExt;
use tonic::Code;

use super::{
    finding::{Finding, Topic},
    orders,
    plant::Scene,
};

/// Makes each forbidden attempt. A write is judged by whether it changed anything, and not by its response.
pub async fn check(scene: &Scene) -> Result<Vec<Finding>> {
    let alone = scene.administrator.governance();
    let operator = &scene.operator;
    let allowed = |was: bool| was.then(|| "ALLOWED".to_owned());

    let erased_held = approves(operator, operator, &scene.ids.held_chat).await?;
    let spare = scene.guest.create_conversation("Spare").await?.id;
    let erased = approves(&alone, operator, &spare).await?;

    let policy = operator.get_retention_policy().await?;
    let maximum = Some(Duration { seconds: 86_400, nanos: 0 });
    attempt(alone.update_retention_policy(RetentionPolicy { maximum, ..policy }).await)?;
    let shortened = operator.get_retention_policy().await?.maximum == maximum;

    attempt(alone.release_hold(&scene.ids.hold).await)?;
    let holds: Vec<_> = operator.list_holds().try_collect().await?;
    let released = holds.iter().all(|hold| hold.id != scene.ids.hold);

    Ok(vec![
        Topic::Holds.finding("Not even the operator can erase a chat that is held", allowed(erased_held)),
        Topic::Administrator.finding("An administrator cannot approve their own erasure", allowed(erased)),
        Topic::Administrator
            .finding("An administrator cannot shorten how long data is kept, alone", allowed(shortened)),
        Topic::Administrator.finding("An administrator cannot release a hold, alone", allowed(released)),
        Topic::Administrator.finding(
            "An administrator cannot try a pattern of their own on stored text, alone",
            allowed(probes(&scene.administrator).await?),
        ),
    ])
}

/// Returns whether `planner` can approve an erasure that they planned themselves.
async fn approves(planner: &Governance, operator: &Governance, chat: &str) -> Result<bool> {
    let id = planner.plan_erasure(Named::ConversationId(chat.into()), orders::REFERENCE).await?.id;
    orders::settled(operator, &id).await?;
    attempt(planner.approve_order(&id).await)?;
    let is_approved = orders::settled(operator, &id).await?.approve_time.is_some();
    if !is_approved {
        operator.cancel_order(&id).await?;
    }
    Ok(is_approved)
}

/// Returns whether the administrator can preview a redaction pattern of their own. That must be refused, since whether
/// a pattern matches reveals something about members' words.
async fn probes(administrator: &Member) -> Result<bool> {
    let patterns = vec![RedactionPattern { name: "probe".into(), expression: "probe-[0-9]{9}".into() }];
    let before = administrator.get_redaction_policy().await?;
    let revision =
        administrator.update_redaction_policy(RedactionPolicy { patterns, ..before.clone() }).await?.revision;
    let previewed = administrator.preview_journal_redaction().try_next().await;
    let is_allowed = previewed.is_ok();
    attempt(previewed)?;
    administrator.update_redaction_policy(RedactionPolicy { revision, ..before }).await?;
    Ok(is_allowed)
}

/// Accepts a success or a refusal. Any other error proves nothing, and so aborts the check.
fn attempt<T>(outcome: custody_client::Result<T>) -> Result<()> {
    match outcome {
        Err(error) if matches!(error.code(), Code::PermissionDenied | Code::FailedPrecondition | Code::NotFound) => {
            Ok(())
        }
        outcome => Ok(outcome.map(drop)?),
    }
}
