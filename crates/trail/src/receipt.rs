//! Proves that the signed trail anchors an order's receipt.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use custody_client::{ErrorReason, Governance, proto::journal::v1::Order};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{Keys, hashes, is_included, leaf};

/// Verifies that the signed trail anchors the order's receipt, and returns the position of its event. It waits for a
/// checkpoint to cover that event, which takes a few seconds after the order ends.
pub async fn anchor(governance: &Governance, order: &Order, keys: &Keys) -> Result<i64> {
    let ended = SystemTime::try_from(order.end_time.unwrap_or_default())?;
    let is_recent = ended.elapsed().unwrap_or_default() < Duration::from_secs(120);
    for _ in 0..if is_recent { 240 } else { 4 } {
        let note = governance.get_checkpoint().await?.checkpoint;
        if !note.is_empty() {
            let checkpoint = keys.open(&note).context("the trail's checkpoint is refused")?;
            match governance.get_inclusion_proof(&order.event_id, checkpoint.size as i64).await {
                Err(error) if error.reason() == Some(ErrorReason::EventNotFound) => {}
                proof => {
                    let proof = proof?;
                    let event = proof.event.unwrap_or_default();
                    let path = hashes(&proof.hashes).unwrap_or_default();
                    let digest = Uuid::from_slice(&Sha256::digest(&order.receipt)[..16])?.to_string();
                    ensure!(
                        event.resource_id == order.id && event.related_id == digest,
                        "the receipt is not the one that the trail anchors"
                    );
                    let holds =
                        is_included(&path, (event.position as u64, leaf(&event)), (checkpoint.size, checkpoint.root));
                    ensure!(holds, "the receipt's event is not in the signed tree");
                    return Ok(event.position);
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    bail!(
        "no checkpoint covers the receipt's event, which may have expired from the trail; \
         `custody erasure show {} --json` has the receipt, unchecked",
        order.id
    )
}
