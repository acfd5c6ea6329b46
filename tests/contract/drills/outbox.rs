use custody_proto::{
    audit::v1::{Action, Event, ListEventsRequest},
    common::v1::WorkloadRole,
};
use custody_tests::*;
use futures::{StreamExt, TryStreamExt, stream};

fn of(action: Action) -> ListEventsRequest {
    ListEventsRequest { action: action.into(), ..Default::default() }
}

#[tokio::test]
async fn with_audit_stopped_500_changes_go_through_and_exactly_500_events_arrive_later() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&[]).await?;
    fleet.stop(AUDIT).await?;

    let shares = stream::iter(0..500)
        .map(async |guest| owner.share_conversation(&chat, &format!("guest {guest}"), Role::Viewer).await);
    let mut grants: Vec<_> =
        shares.buffer_unordered(8).map_ok(|participant| participant.grant_id).try_collect().await?;
    // Each row twice, as if the journal had crashed between a delivery and its acknowledgement.
    fleet.sql("INSERT INTO journal.outbox (tenant_id, consumer, item) SELECT tenant_id, consumer, item FROM journal.outbox").await?;
    fleet.start(AUDIT).await?;
    let waiting = "SELECT id FROM journal.outbox WHERE consumer = 'audit'";
    eventually("the outbox is empty", async || Ok(fleet.select(waiting).await?.is_empty().then_some(()))).await?;

    let mut recorded: Vec<_> =
        tenant.events(of(Action::ConversationShare), 0).await?.into_iter().map(|event| event.related_id).collect();
    grants.sort();
    recorded.sort();
    assert_eq!((recorded.len(), recorded), (500, grants));
    Ok(())
}

#[tokio::test]
async fn an_outbox_row_that_commits_late_is_still_delivered() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let late = Event {
        id: uuid::Uuid::new_v4().to_string(),
        tenant_id: tenant.id.clone(),
        occur_time: Some(custody_proto::timestamp(chrono::Utc::now())),
        service: WorkloadRole::Journal.into(),
        action: Action::ConversationDelete.into(),
        ..Default::default()
    };
    let slow = fleet.hold(&outbox_insert(&tenant.id, "audit", &late)).await?;
    tenant.member("owner").chat(&[]).await?;
    tenant.events(of(Action::ConversationCreate), 1).await?;

    slow.commit().await?;

    assert_eq!(tenant.events(of(Action::ConversationDelete), 1).await?[0].id, late.id);
    Ok(())
}

#[tokio::test]
async fn the_record_of_a_request_expires() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits.request_id_lifetime = '200ms'").await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let request =
        pb::CreateConversationRequest { request_id: "once".into(), title: String::new(), ..Default::default() };
    let create =
        async || Result::<_>::Ok(owner.conversations().create_conversation(request.clone()).await?.into_inner());
    let first = create().await?;

    eventually("no record is left", async || {
        Ok(fleet.select("SELECT key FROM journal.requests").await?.is_empty().then_some(()))
    })
    .await?;

    assert_ne!(create().await?.conversation.unwrap().id, first.conversation.unwrap().id);
    Ok(())
}

#[tokio::test]
async fn an_event_that_audit_refuses_is_kept_and_holds_back_no_other() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    fleet.sql(&outbox_insert(&tenant.id, "audit", &Event::default())).await?;

    for _ in 0..5 {
        tenant.member("owner").chat(&[]).await?;
    }

    assert_eq!(tenant.events(of(Action::ConversationCreate), 5).await?.len(), 5);
    assert_eq!(fleet.select("SELECT count(*) FROM journal.outbox WHERE item = ''").await?, ["1"]);
    Ok(())
}
