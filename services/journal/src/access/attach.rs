//! Decides which files a message may attach. Attaching a file shares it, so only the file's owner may attach it. The
//! exceptions are a file in the corpus (the documents shared with the whole tenant), and a version that its owner has
//! already attached in the conversation.

use std::collections::{HashMap, HashSet};

use custody_proto::journal::v1::Effect;
use custody_runtime::{
    Result,
    input::ids::{ConversationId, MemberId},
    store::{Tx, sql},
};

use super::{Denial, Verdict, audience, claim::Delegate, item};
use crate::model::{item::Seen, resource::Target};

/// The version that each of a batch's attachments resolves to.
pub type Attachable = HashMap<Target, Seen>;

/// Checks that the author may attach each of `attachments` in `room`, and resolves each to a version. Until `tx` ends,
/// the attached items that the author owns cannot be deleted or get a new version.
pub async fn all(
    tx: &mut Tx,
    author: MemberId,
    delegate: Option<&Delegate>,
    room: ConversationId,
    attachments: &HashSet<Target>,
) -> Verdict<Attachable> {
    let mut attachable = Attachable::new();
    if attachments.is_empty() {
        return Ok(attachable);
    }
    sql::query!(
        "SELECT FROM journal.items WHERE tenant_id = $1 AND id = ANY ($2) AND owner_id = $3 ORDER BY id FOR SHARE",
        tx.tenant(),
        &Vec::from_iter(attachments.iter().map(|target| target.id)),
        author,
    )
    .execute(&mut **tx)
    .await?;
    for target in attachments {
        let seen = match delegate {
            Some(delegate) => item::by_claim(tx, delegate, target, Effect::Read).await?,
            None => item::by_member(tx, author, target, Effect::Read).await?,
        };
        if !seen.is_owned_by(author) && !seen.in_corpus && !is_there(tx, room, &seen).await? {
            return Err(if seen.deleted { Denial::NoSuchItem } else { Denial::NotTheOwner }.into());
        }
        if let Some(delegate) = delegate {
            audience::attachment(tx, delegate, &seen, room).await?;
        }
        attachable.insert(target.clone(), seen);
    }
    Ok(attachable)
}

async fn is_there(tx: &mut Tx, room: ConversationId, seen: &Seen) -> Result<bool> {
    let found = sql::query!(
        "SELECT sequence FROM journal.attachments
         WHERE tenant_id = $1 AND conversation_id = $2 AND item_id = $3 AND version = $4 AND by_owner LIMIT 1",
        tx.tenant(),
        room,
        seen.id,
        seen.number,
    );
    Ok(found.fetch_optional(&mut **tx).await?.is_some())
}
