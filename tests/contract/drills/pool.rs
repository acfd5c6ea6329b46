//! A tenant whose transactions are stuck keeps no other tenant from the database.

use custody_tests::{entry::*, flood::successes, *};
use futures::{Stream, StreamExt, stream::FuturesUnordered};
use tonic::Status;

const CALLS: usize = 30;
/// One tenant's share of a pool of sixteen connections.
const SHARE: usize = 12;

async fn those_past_the_share_are_shed<T: std::fmt::Debug>(
    calls: &mut (impl Stream<Item = Result<T, Status>> + Unpin),
) {
    for _ in SHARE..CALLS {
        let shed = calls.next().await.unwrap().refusal();
        assert_eq!(shed.reason(), Some(Reason::Overloaded), "{shed}");
        assert!(shed.to_string().contains("database.connections"), "{shed}");
    }
}

#[tokio::test]
async fn one_tenants_stuck_transactions_leave_another_a_connection() -> Result<()> {
    let fleet = Fleet::own().await?;
    let busy = fleet.new_tenant().await?;
    let quiet = fleet.new_tenant().await?.admin();
    // A read of the trail is recorded in it, under its tree's lock.
    let admin = busy.admin();
    flood::read(Service::Audit, &admin, "").await?;
    let hold = fleet.hold_tree(&busy.id).await?;
    let mut calls: FuturesUnordered<_> = (0..CALLS).map(|_| flood::read(Service::Audit, &admin, "")).collect();

    those_past_the_share_are_shed(&mut calls).await;
    flood::read(Service::Audit, &quiet, "").await?;

    hold.commit().await?;
    assert_eq!(successes(calls).await, SHARE);
    Ok(())
}

#[tokio::test]
async fn one_tenants_stuck_appends_leave_another_a_connection() -> Result<()> {
    let fleet = Fleet::own().await?;
    let busy = fleet.new_tenant().await?.admin();
    let quiet = fleet.new_tenant().await?.admin();
    let stuck = busy.chat(&[]).await?;
    let calm = quiet.chat(&[]).await?;
    let hold = fleet.hold_chat(&stuck).await?;
    let say = async |_| busy.entries().append_entries(append(&stuck, [message("x")])).await;
    let mut calls: FuturesUnordered<_> = (0..CALLS).map(say).collect();

    those_past_the_share_are_shed(&mut calls).await;
    quiet.say(&calm, "still served").await?;

    hold.commit().await?;
    assert_eq!((successes(calls).await, busy.read(&stuck).await?.len()), (SHARE, SHARE));
    Ok(())
}

#[tokio::test]
async fn one_tenants_stuck_watches_leave_another_a_connection() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "service.watch_poll = '1s'").await?;
    // Its calls to the journal would wait for the table too.
    fleet.stop(RETRIEVAL).await?;
    let busy = fleet.new_tenant().await?.admin();
    let quiet = fleet.new_tenant().await?.admin();
    let chat = busy.chat(&[]).await?;
    let mut watches = FuturesUnordered::new();
    for _ in 0..CALLS {
        let request =
            pb::WatchEntriesRequest { conversation_id: chat.clone(), after_sequence: None, ..Default::default() };
        let mut watch = busy.entries().watch_entries(request).await?.into_inner();
        watch.message().await?;
        watches.push(async move { watch.message().await });
    }
    let hold = fleet.hold("LOCK TABLE journal.conversations").await?;

    those_past_the_share_are_shed(&mut watches).await;
    quiet.members().get_self(pb::GetSelfRequest {}).await?;

    hold.commit().await?;
    busy.say(&chat, "for those that are left").await?;
    assert_eq!(successes(watches).await, SHARE);
    Ok(())
}
