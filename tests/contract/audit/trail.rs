use custody_proto::{
    audit::v1::{Action, Event, ListEventsRequest, Outcome},
    common::v1::WorkloadRole,
    fleet::v1::{RecordEventsRequest, trail_intake_service_client::TrailIntakeServiceClient},
};
use custody_tests::{entry::*, *};
use futures::TryStreamExt;
use uuid::Uuid;

fn about(resource: &str) -> ListEventsRequest {
    ListEventsRequest { resource_id: resource.into(), ..Default::default() }
}

fn actions(events: &[Event]) -> Vec<Action> {
    events.iter().map(Event::action).collect()
}

#[tokio::test]
async fn the_trail_has_each_change_of_access_and_never_says_who_had_it() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat(&["hello"]).await?;
    let first = owner.share_conversation(&chat, "guest", Role::Contributor).await?;
    let mut watch = guest.watch_entries(&chat, None).await?;
    owner.unshare_conversation(&chat, "guest").await?;
    watch.try_next().await.refusal();
    let second = owner.share_conversation(&chat, "guest", Role::Contributor).await?;
    guest.append(&chat, [message("oops"), retraction(2)]).await?;
    guest.read(&chat).await?;
    guest.find("hello").await?;
    guest.leave_conversation(&chat).await?;
    owner.rename_conversation(&chat, "Renamed").await?;
    owner.delete_conversation(&chat).await?;

    let events = tenant.events(about(&chat), 8).await?;

    use Action::*;
    let expected = [
        (ConversationCreate, ""),
        (ConversationShare, &first.grant_id),
        (ConversationUnshare, &first.grant_id),
        (ConversationShare, &second.grant_id),
        (ConversationRetract, ""),
        (ConversationLeave, &second.grant_id),
        (ConversationRename, ""),
        (ConversationDelete, ""),
    ];
    assert_eq!(events.iter().map(|event| (event.action(), event.related_id.as_str())).collect::<Vec<_>>(), expected);
    assert_ne!(first.grant_id, second.grant_id);
    let whole_trail = format!("{:?}", tenant.events(ListEventsRequest::default(), 10).await?);
    assert!(whole_trail.contains(&owner.get_self().await?.id) && !whole_trail.contains(&first.member_id));
    Ok(())
}

#[tokio::test]
async fn denials_and_administrators_reads_are_recorded() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let stranger = tenant.member("stranger");
    let admin = tenant.admin();
    let chat = owner.chat(&[]).await?;
    stranger.say(&chat, "let me in").await.refusal();
    stranger.searchable(&chat).await.unwrap_err();
    stranger.list_members().try_next().await.refusal();
    stranger.list_events(ListEventsRequest::default()).try_next().await.refusal();
    let stranger_id = admin.get_member("stranger").await?.id;
    tenant.set_suspended("stranger", true).await?;

    let by_stranger = ListEventsRequest { actor_id: stranger_id.clone(), ..Default::default() };
    let denied = tenant.events(by_stranger.clone(), 3).await?;
    assert_eq!(actions(&denied), [Action::ConversationAppend, Action::ConversationRead, Action::MemberRead]);
    assert!(denied.iter().all(|event| event.outcome() == Outcome::Denied));
    assert_eq!(actions(&tenant.events(about(&stranger_id), 2).await?), [Action::MemberRead, Action::MemberSuspend]);
    let reads = |outcome: Outcome| ListEventsRequest {
        action: Action::TrailRead.into(),
        outcome: outcome.into(),
        ..Default::default()
    };
    assert_eq!(tenant.events(reads(Outcome::Denied), 1).await?[0].actor_id, stranger_id);
    assert_eq!(tenant.events(reads(Outcome::Done), 1).await?[0].actor_id, admin.get_self().await?.id);
    Ok(())
}

#[tokio::test]
async fn the_trail_is_queried_by_time_and_in_pages() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&[]).await?;
    for _ in 0..6 {
        owner.rename_conversation(&chat, "Again").await?;
    }
    let events = tenant.events(about(&chat), 7).await?;

    let start_time = events[1].occur_time;
    let end_time = events[6].occur_time;
    let request = ListEventsRequest { start_time, end_time, page_size: 2, ..about(&chat) };
    let mut found: Vec<_> = tenant.admin().list_events(request).try_collect().await?;

    found.reverse();
    assert_eq!(found, events[1..6]);
    Ok(())
}

#[tokio::test]
async fn an_event_is_stored_once_and_no_field_of_it_takes_text() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let journal = fleet.config("journal");
    let trail = TrailIntakeServiceClient::new(journal.channel(&journal.audit_url)?);
    let record = async |events| {
        trail.clone().record_events(RecordEventsRequest { events }).await.map(|reply| reply.into_inner())
    };
    let event = Event {
        id: Uuid::new_v4().to_string(),
        tenant_id: tenant.id.clone(),
        occur_time: Some(custody_proto::timestamp(chrono::Utc::now())),
        service: WorkloadRole::Journal.into(),
        action: Action::ConversationDelete.into(),
        resource_id: Uuid::new_v4().to_string(),
        ..Default::default()
    };

    assert_eq!(record(vec![event.clone(), event.clone()]).await?.recorded_count, 1);
    assert_eq!(record(vec![Event { count: 5, ..event.clone() }]).await?.recorded_count, 0);
    assert_eq!(
        tenant.events(about(&event.resource_id), 1).await?.iter().map(|event| event.count).collect::<Vec<_>>(),
        [0]
    );
    let impersonated = Event { service: WorkloadRole::Retrieval.into(), ..event.clone() };
    assert_eq!(record(vec![impersonated]).await.reason(), Reason::FieldInvalid);

    use prost_reflect::{DescriptorPool, DynamicMessage, Kind, Value};
    let descriptor =
        DescriptorPool::decode(custody_proto::DESCRIPTORS)?.get_message_by_name("custody.audit.v1.Event").unwrap();
    for field in descriptor.fields() {
        match field.kind() {
            Kind::Enum(_) | Kind::Int64 => {}
            Kind::Message(inner) => assert_eq!(inner.full_name(), "google.protobuf.Timestamp"),
            Kind::String => {
                let mut with_text = DynamicMessage::new(descriptor.clone());
                with_text.transcode_from(&event)?;
                with_text.set_field(&field, Value::String("free text".into()));
                assert_eq!(record(vec![with_text.transcode_to()?]).await.reason(), Reason::FieldInvalid);
            }
            other => panic!("{} is {other:?}, which could carry content", field.name()),
        }
    }
    Ok(())
}
