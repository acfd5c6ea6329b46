//! Mounts, which give a sandbox the Library files that its run may read. The journal decides, audits and holds the
//! files. This service gives each a file name, and ends the stream if the claim is lost.

use custody_proto::{
    fleet::v1::OpenMountsRequest,
    journal::v1::Item,
    sandbox_snapshot::v1::{self as pb, mount_service_server::MountService},
};
use custody_runtime::{
    Reply,
    call::caller::{Claimant, Principal},
    peers::{journal, peer},
};
use tonic::Request;

use crate::{
    Snapshots,
    stream::{Responses, respond},
};

/// The most bytes of a title in a file's name. With the digest before it, the name stays under the 255 bytes that file
/// systems allow.
const TITLE_BYTES: usize = 200;

#[tonic::async_trait]
impl MountService for Snapshots {
    type MountStream = Responses<pb::MountResponse>;

    async fn mount(&self, request: Request<pb::MountRequest>) -> Reply<Self::MountStream> {
        let claim = Principal::Claim(Claimant::of(&request)?);
        let request = request.into_inner();
        let permit = self.journal.to_read_workspace(&claim, &request.conversation_id).await?;
        let slot = self.transfers.take(permit.tenant, permit.member)?;
        let asked = OpenMountsRequest {
            principal: Some(claim.forward()),
            conversation_id: permit.resource().conversation.to_string(),
            files: request.files,
        };
        let mut pieces = peer::relayed(journal::NAME, self.journal.access().open_mounts(asked).await)?;
        Ok(respond(self, permit, slot, async move |mut out| {
            while let Some(piece) = peer::next(journal::NAME, &mut pieces).await? {
                let file = piece.item.map(|item| pb::MountedFile { name: name(&item), item: Some(item) });
                out.send(pb::MountResponse { file, data: piece.data }).await?;
            }
            Ok(())
        }))
    }
}

/// Makes a file name from the start of the item's digest and its title. A long title keeps its end, which has the
/// extension.
fn name(item: &Item) -> String {
    let digest = Vec::from_iter(item.version.iter().flat_map(|version| &version.digest).copied().take(8));
    let title = item.title.replace(['/', '\\'], "_");
    let title = &title[title.ceil_char_boundary(title.len().saturating_sub(TITLE_BYTES))..];
    format!("{}-{title}", hex::encode(digest))
}
