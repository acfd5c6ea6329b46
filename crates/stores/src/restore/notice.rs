//! Notices that tell the journal about a restore or a move. They are written to its outbox, which every release has, in
//! the transaction that changes the rows.

use custody_objects::ledger::NOTICES;
use custody_proto::fleet::v1::RestoreNotice;
use prost::Message;
use uuid::Uuid;

/// The most acts in one notice, since the journal applies each notice in one transaction.
pub const MOST_ACTS: usize = 250;

pub fn statement(notice: &RestoreNotice) -> String {
    let tenant = Uuid::try_parse(&notice.tenant_id).unwrap_or_default();
    let item = hex::encode(notice.encode_to_vec());
    format!(
        "INSERT INTO journal.outbox (tenant_id, consumer, item) VALUES ('{tenant}', '{NOTICES}', decode('{item}', 'hex'));\n"
    )
}

/// Returns the statements that queue these acts for the journal. They must run before the final notice, `last`.
pub fn of_acts(last: &RestoreNotice, acts: &[Vec<u8>], unrecorded: bool) -> impl Iterator<Item = String> {
    acts.chunks(MOST_ACTS)
        .map(move |acts| statement(&RestoreNotice { acts: acts.to_vec(), unrecorded, outcome: 0, ..last.clone() }))
}
