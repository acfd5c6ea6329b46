//! Takes the member's export as someone who has left would: while suspended, and after an administrator has ordered it.

use anyhow::{Context, Result};
use custody_client::{
    ErrorReason,
    proto::journal::v1::{OrderState, UpdateMemberRequest},
};
use futures::TryStreamExt;

use super::{
    canary::{Canary, Person},
    finding::{Finding, Topic, fault_of},
    plant::Scene,
};

pub async fn check(scene: &Scene) -> Result<Vec<Finding>> {
    let suspension =
        UpdateMemberRequest { subject: scene.subject.clone(), suspended: Some(true), ..Default::default() };
    scene.administrator.update_member(suspension).await?;
    let order = scene.administrator.governance().order_export(&scene.subject, "privacy-check").await?.id;
    let mut bytes = Vec::new();
    let mut completions = Vec::new();
    for (service, pieces) in scene.member.export_own_data() {
        match pieces.map_ok(|piece| piece.data).try_concat().await {
            // The export then lacks this part, which the findings will report.
            Err(error) if error.reason() == Some(ErrorReason::MemberSuspended) => {}
            part => bytes.extend(part.with_context(|| format!("{service} did not give its part"))?),
        }
        completions.push(scene.operator.get_order(&order).await?.state() == OrderState::Complete);
    }

    let is_theirs =
        |canary: &Canary| canary.lot.author == Person::Member && canary.lot.readers.contains(&Person::Member);
    let canaries = || scene.flock.canaries.iter();
    let missing = canaries().filter(|one| is_theirs(one) && !one.is_fleeting && !one.is_in(&bytes)).map(|one| one.what);
    let foreign = canaries().filter(|one| !is_theirs(one) && one.is_in(&bytes)).map(|one| one.what);
    let hold = memchr::memmem::find(&bytes, scene.ids.hold.as_bytes()).map(|_| "the hold");
    let completion = match completions.iter().position(|is_complete| *is_complete) {
        Some(at) if at + 1 == completions.len() => None,
        Some(at) => Some(format!("COMPLETE after {} of {} parts", at + 1, completions.len())),
        None => Some("NOT COMPLETE".to_owned()),
    };
    Ok(vec![
        Topic::Export.finding("A suspended member's export has all that they wrote", fault_of("MISSING", missing)),
        Topic::Export.finding(
            "It has no secret, nothing of another's, and no sign of a hold",
            fault_of("EXPORTED", foreign.chain(hold)),
        ),
        Topic::Export
            .finding("Its order is complete when the last service has sent its part, and not before", completion),
    ])
}
