//! Who has written in a conversation.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Result,
    call::paging::{Cursor, Page, Pager},
    store::sql,
};

use crate::access::{
    Permit, Read,
    conversation::{Seat, Viewer},
};

/// Lists the authors of the entries that the reader may read. For a claim, those can end before the conversation does.
pub async fn page(mut permit: Permit<Seat<Viewer>, Read>, pager: &Pager) -> Result<Page<pb::Author>> {
    let (tx, seat) = permit.parts();
    let rows = sql::query!(
        "SELECT m.id, m.display_name FROM journal.conversations c JOIN journal.members m ON m.tenant_id = $1 AND m.id = ANY (c.author_ids)
         WHERE c.tenant_id = $1 AND c.id = $2 AND m.id > $4 AND NOT m.erasing
           AND EXISTS (SELECT FROM journal.entries WHERE tenant_id = $1 AND author_id = m.id AND conversation_id = $2 AND sequence <= $3 OFFSET 0)
         ORDER BY m.id LIMIT $5",
        tx.tenant(),
        seat.conversation,
        seat.head,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **tx).await?.into_iter();
    Ok(pager.page(rows.map(|row| {
        (Cursor::at_key(row.id), pb::Author { member_id: row.id.to_string(), display_name: row.display_name })
    })))
}
