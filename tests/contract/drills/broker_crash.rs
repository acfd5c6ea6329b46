use custody_tests::{api::Api, desk::*, *};

fn to_v1(binding_id: &str) -> bpb::CallBindingRequest {
    bpb::CallBindingRequest { binding_id: binding_id.into(), path: "/v1".into(), ..Default::default() }
}

#[tokio::test]
async fn a_write_that_was_in_flight_when_the_broker_died_is_not_sent_again() -> Result<()> {
    let fleet = Fleet::own().await?;
    let desk = Desk::new(&fleet).await?;
    let request = bpb::ReserveCallRequest { request_id: "order 1".into(), ..desk.request("createItem", None) };
    let reserved = desk.owner.reserve_call(request.clone()).await?;
    desk.api.hang();

    let kill = async { desk.api.has_seen(1).await.and(fleet.kill(BROKER).await) };
    let (invoked, killed) = tokio::join!(desk.owner.invoke_call(&reserved, NEW_ITEM), kill);
    assert!(invoked.is_err() && killed.is_ok());
    fleet.start(BROKER).await?;
    desk.api.answer(|_| "done");

    assert_eq!(desk.call("createItem", NEW_ITEM).await.reason(), Reason::OutcomeUnknown);
    assert_eq!(desk.owner.invoke_call(&reserved, NEW_ITEM).await.reason(), Reason::OutcomeUnknown);
    assert_eq!(desk.owner.reserve_call(request).await.reason(), Reason::OutcomeUnknown);
    assert_eq!(desk.owner.get_receipt(&receipt_id(&reserved)).await?.status(), CallStatus::Unknown);
    assert_eq!(desk.api.seen().len(), 1);

    fleet.sql("UPDATE credential_broker.reservations SET expire_time = now() - interval '2 days'").await?;
    fleet.stop(BROKER).await.and(fleet.start(BROKER).await)?;
    let reservations = async || fleet.select("SELECT receipt_id FROM credential_broker.reservations").await;
    eventually("old reservations are removed", async || Ok(reservations().await?.is_empty().then_some(()))).await?;
    assert_eq!(desk.owner.settle_receipt(&receipt_id(&reserved), true).await?.status(), CallStatus::SettledDone);
    Ok(())
}

#[tokio::test]
async fn secrets_that_were_only_in_memory_are_reached_from_any_replica_and_die_with_their_own() -> Result<()> {
    let fleet = Fleet::own().await?;
    let desk = Desk::new(&fleet).await?;
    let tenant = &desk.tenant;
    let elsewhere = desk.owner_elsewhere().await?;
    let binding = bpb::Binding { serves_sources: true, ..desk.api.binding("model") };
    let binding = tenant.operator.put_binding(&tenant.name, binding, Some(bearer("provider-key"))).await?;
    let (_, bound) = approve_all(tenant, bpb::Source { binding_id: binding.id.clone(), ..desk.api.source() }).await?;
    let waiting = desk.enter("createItem", bearer("one-time-token")).await?;

    elsewhere.call_binding(to_v1(&binding.id)).await?;
    call(&elsewhere, request(&bound["getItem"], None), ITEM).await?;
    assert!(
        binding.in_memory_only
            && desk.api.seen().iter().all(|seen| seen.header("authorization") == "Bearer provider-key")
    );

    fleet.kill(BROKER).await?;
    for members in [vec![&elsewhere], vec![&elsewhere, &desk.owner]] {
        for member in members {
            assert_eq!(member.call_binding(to_v1(&binding.id)).await.reason(), Reason::CredentialNeeded);
            assert_eq!(member.invoke_call(&waiting, NEW_ITEM).await.reason(), Reason::CredentialNeeded);
        }
        fleet.start(BROKER).await?;
    }
    assert_eq!(desk.api.seen().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_waiting_secret_expires_and_so_does_the_wait_for_an_answer() -> Result<()> {
    let fleet =
        Fleet::overriding(Service::CredentialBroker, "[service]\nsecret_lifetime = '1s'\nanswer_timeout = '2s'")
            .await?;
    let desk = Desk::new(&fleet).await?;
    let waiting = desk.enter("getItem", bearer("one-time-token")).await?;
    desk.api.hang();

    let (write, read) = tokio::join!(desk.call("createItem", NEW_ITEM), desk.call("getItem", ITEM));

    assert_eq!((write.reason(), read.reason()), (Reason::OutcomeUnknown, Reason::ReplyBroken));
    assert_eq!(desk.owner.invoke_call(&waiting, ITEM).await.reason(), Reason::CredentialNeeded);
    let status = format!("/proc/{}/status", fleet.pid(BROKER).unwrap());
    let none_locked = |line: &str| line.split_whitespace().eq(["VmLck:", "0", "kB"]);
    eventually("no secret is left in memory", async || {
        Ok(std::fs::read_to_string(&status)?.lines().any(none_locked).then_some(()))
    })
    .await
}

#[tokio::test]
async fn nothing_is_sent_while_the_journal_cannot_answer_or_for_a_claim_behind_the_fence() -> Result<()> {
    let fleet = Fleet::own().await?;
    let room = run::Room::new(&fleet).await?;
    let api = Api::start(&fleet).await?;
    let operation = &approve_all(&room.tenant, api.source()).await?.1["createItem"];
    let claim = room.turn(&[run::allow(run::Kind::Operation, &operation.id, &[run::Write])]).await?;
    let own = room.owner.reserve_call(request(operation, None)).await?;
    let workers = claim.member().reserve_call(request(operation, None)).await?;

    // As if a later claim had come just after the journal's answer.
    fleet.sql("UPDATE credential_broker.fences SET number = number + 1").await?;
    assert_eq!(claim.member().invoke_call(&workers, NEW_ITEM).await.reason(), Reason::ClaimLost);

    fleet.stop(JOURNAL).await?;
    let invoke = bpb::InvokeCallRequest { token: own.token, arguments: NEW_ITEM.into() };
    assert_eq!(room.owner.calls().invoke_call(invoke).await.reason(), Reason::PeerUnavailable);
    assert!(api.seen().is_empty());
    Ok(())
}
