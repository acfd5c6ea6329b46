//! Records the files that new entries attach.

use std::collections::BTreeSet;

use custody_runtime::{
    Result,
    input::ids::ItemId,
    record::audit::{Action, Actor, Event, Resource},
    store::{Tx, column, sql},
};

use super::place::Row;

pub async fn write(tx: &mut Tx, rows: &[Row<'_>]) -> Result<()> {
    let attached = Vec::from_iter(rows.iter().flat_map(|row| row.attached.iter().map(move |seen| (row, *seen))));
    if !attached.is_empty() {
        sql::query!(
            "INSERT INTO journal.attachments (conversation_id, sequence, item_id, version, by_owner, title)
             SELECT * FROM unnest($1::uuid[], $2::bigint[], $3::uuid[], $4::bigint[], $5::boolean[], $6::text[])
             ON CONFLICT DO NOTHING",
            &column(&attached, |(row, _)| row.conversation),
            &column(&attached, |(row, _)| row.sequence),
            &column(&attached, |(_, seen)| seen.id),
            &column(&attached, |(_, seen)| seen.number),
            &column(&attached, |(row, seen)| seen.is_owned_by(row.author)),
            &column(&attached, |(row, seen)| if seen.is_owned_by(row.author) {
                seen.title.clone()
            } else {
                String::new()
            }),
        )
        .execute(&mut **tx)
        .await?;
        let own = attached.iter().filter(|(row, seen)| seen.is_owned_by(row.author));
        let own = BTreeSet::from_iter(own.map(|(row, seen)| (row.author, seen.id, seen.number)));
        let events = own.into_iter().map(|(owner, id, number)| {
            Event::new(tx, Actor::Member(owner), Action::ItemAttach, Resource::Item(ItemId(id))).count(number as usize)
        });
        let events = events.collect();
        Event::record_all(tx, events).await?;
    }
    Ok(())
}
