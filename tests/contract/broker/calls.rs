use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{api::*, desk::*, *};
use futures::{TryStreamExt, future::try_join_all};

fn named(name: &str, request: bpb::ReserveCallRequest) -> bpb::ReserveCallRequest {
    bpb::ReserveCallRequest { request_id: name.into(), ..request }
}

#[tokio::test]
async fn fifty_racing_invokes_on_two_replicas_send_one() -> Result<()> {
    let desk = Desk::shared().await?;
    let members = [desk.owner.clone(), desk.owner_elsewhere().await?];
    let reserved = desk.owner.reserve_call(desk.request("createItem", None)).await?;

    let invokes =
        try_join_all(members.iter().cycle().take(50).map(|member| member.invoke_call(&reserved, NEW_ITEM))).await?;

    assert_eq!((desk.api.seen().len(), invokes.iter().filter(|invoked| invoked.reply.is_some()).count()), (1, 1));
    assert!(
        invokes.iter().all(|invoked| matches!(invoked.receipt.status(), CallStatus::Sending | CallStatus::Succeeded))
    );
    let sent =
        desk.tenant.events(ListEventsRequest { action: Action::CallSend.into(), ..Default::default() }, 1).await?;
    assert!(matches!(&sent[..], [only] if only.resource_id == desk.operations["createItem"].id));
    Ok(())
}

#[tokio::test]
async fn a_request_id_names_one_call_and_a_repeat_voids_the_last_token() -> Result<()> {
    let desk = Desk::shared().await?;
    let reserve = async |operation, credential| {
        desk.owner.reserve_call(named("order 1", desk.request(operation, credential))).await
    };
    let first = reserve("createItem", None).await?;
    let second = reserve("createItem", None).await?;
    assert_eq!(reserve("placeOrder", None).await.reason(), Reason::RequestIdReused);
    assert_eq!(reserve("createItem", ONCE).await.reason(), Reason::RequestIdReused);

    assert_eq!(desk.owner.invoke_call(&first, NEW_ITEM).await.reason(), Reason::CallTokenInvalid);
    assert_eq!(desk.tenant.admin().invoke_call(&second, NEW_ITEM).await.reason(), Reason::CallTokenInvalid);
    desk.owner.invoke_call(&second, NEW_ITEM).await?;

    let third = reserve("createItem", None).await?;
    assert_eq!((third.token, third.receipt.unwrap().status(), desk.api.seen().len()), (None, CallStatus::Succeeded, 1));
    Ok(())
}

#[tokio::test]
async fn a_receipt_is_committed_before_the_call_and_holds_nothing_of_it() -> Result<()> {
    let desk = Desk::shared().await?;
    desk.api.hang();
    let reserved = desk.enter("createItem", bearer("xylo-token")).await?;
    let owner = desk.owner.clone();
    let id = receipt_id(&reserved);
    let caller = tokio::spawn(async move { owner.invoke_call(&reserved, r#"{"body": {"name": "xylo-name"}}"#).await });
    desk.api.has_seen(1).await?;

    assert_eq!(desk.owner_elsewhere().await?.get_receipt(&id).await?.status(), CallStatus::Sending);

    caller.abort();
    desk.api.answer(|_| "xylo-result");
    desk.call("getItem", r#"{"id": "xylo-id"}"#).await?;
    let dump = desk.fleet.dump(&desk.tenant.id).await?;
    assert!(dump.holds(&id) && !dump.holds("xylo") && !dump.holds("Read one item"));
    Ok(())
}

#[tokio::test]
async fn a_write_with_an_unknown_outcome_is_not_retried_until_a_person_settles_it() -> Result<()> {
    let desk = Desk::shared().await?;
    desk.api.answer(|_| StatusCode::UNPROCESSABLE_ENTITY);
    assert_eq!(desk.call("createItem", NEW_ITEM).await?.receipt.status(), CallStatus::Failed);
    desk.api.answer(|_| StatusCode::GATEWAY_TIMEOUT);
    let read = desk.call("getItem", ITEM).await?.receipt;
    let early = desk.owner.reserve_call(desk.request("createItem", None)).await?;
    let reserved = desk.owner.reserve_call(named("order 1", desk.request("createItem", None))).await?;

    let receipt = desk.owner.invoke_call(&reserved, NEW_ITEM).await?.receipt;

    assert_eq!((receipt.status(), read.status()), (CallStatus::Unknown, CallStatus::Failed));
    for refusal in [
        desk.owner.invoke_call(&reserved, NEW_ITEM).await.refusal(),
        desk.owner.invoke_call(&early, NEW_ITEM).await.refusal(),
        desk.owner.reserve_call(named("order 1", desk.request("createItem", None))).await.refusal(),
        desk.call("createItem", NEW_ITEM).await.refusal(),
    ] {
        assert_eq!(
            (refusal.reason(), refusal.metadata("receipt_id")),
            (Some(Reason::OutcomeUnknown), Some(&*receipt.id))
        );
    }
    assert_eq!(desk.owner.settle_receipt(&read.id, true).await.reason(), Reason::OutcomeKnown);

    assert_eq!(desk.owner.settle_receipt(&receipt.id, false).await?.status(), CallStatus::SettledNotDone);
    assert_eq!(desk.owner.settle_receipt(&receipt.id, true).await.reason(), Reason::OutcomeKnown);
    assert!(desk.owner.invoke_call(&reserved, NEW_ITEM).await?.reply.is_none());
    assert_eq!(desk.api.seen().len(), 3);
    assert!(desk.owner.invoke_call(&early, NEW_ITEM).await?.reply.is_some());
    Ok(())
}

#[tokio::test]
async fn a_write_whose_caller_hung_up_is_not_retried_while_its_answer_is_awaited() -> Result<()> {
    let desk = Desk::shared().await?;
    desk.api.hang();
    let reserved = desk.owner.reserve_call(desk.request("createItem", None)).await?;

    tokio::select! {
        _ = desk.owner.invoke_call(&reserved, NEW_ITEM) => panic!("the mock hangs"),
        seen = desk.api.has_seen(1) => seen?,
    }

    eventually("the write is unknown", async || {
        Ok((desk.owner.get_receipt(&receipt_id(&reserved)).await?.status() == CallStatus::Unknown).then_some(()))
    })
    .await?;
    assert_eq!((desk.call("createItem", NEW_ITEM).await.reason(), desk.api.seen().len()), (Reason::OutcomeUnknown, 1));
    Ok(())
}

#[tokio::test]
async fn a_broken_reply_names_the_write_that_succeeded_and_a_bare_503_is_unknown() -> Result<()> {
    let desk = Desk::shared().await?;
    desk.api.answer(|_| (StatusCode::CREATED, [("content-encoding", "br")], "made"));
    let refusal = desk.call("createItem", NEW_ITEM).await.refusal();
    assert!(refusal.to_string().contains("the call itself succeeded"), "{refusal}");
    assert_eq!(desk.owner.get_receipt(refusal.metadata("receipt_id").unwrap()).await?.status(), CallStatus::Succeeded);

    desk.api.answer(|_| (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "5")]));
    assert_eq!(desk.call("createItem", NEW_ITEM).await?.receipt.status(), CallStatus::Failed);
    desk.api.answer(|_| StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(desk.call("createItem", NEW_ITEM).await?.receipt.status(), CallStatus::Unknown);
    Ok(())
}

#[tokio::test]
async fn a_write_that_found_no_server_can_be_sent_again() -> Result<()> {
    let desk = Desk::shared().await?;
    let closed = tokio::net::TcpSocket::new_v4()?;
    closed.bind("127.0.0.1:0".parse()?)?;
    let source = bpb::Source { server_url: format!("https://{}", closed.local_addr()?), ..desk.api.source() };
    let operation = &approve_all(&desk.tenant, source).await?.1["createItem"];
    let reserved = desk.owner.reserve_call(request(operation, None)).await?;

    for _ in 0..2 {
        assert_eq!(desk.owner.invoke_call(&reserved, NEW_ITEM).await.reason(), Reason::DestinationUnreachable);
        assert_eq!(desk.owner.get_receipt(&receipt_id(&reserved)).await?.status(), CallStatus::NotSent);
    }
    Ok(())
}

#[tokio::test]
async fn what_is_revoked_after_a_reservation_stops_its_call() -> Result<()> {
    let desk = Desk::shared().await?;
    let admin = desk.tenant.admin();
    let operation = &desk.operations["createItem"];
    let reserved = desk.owner.reserve_call(request(operation, None)).await?;
    let refusal = async || desk.owner.invoke_call(&reserved, NEW_ITEM).await.reason();

    desk.tenant.set_suspended("owner", true).await?;
    assert_eq!(refusal().await, Reason::MemberSuspended);
    desk.tenant.set_suspended("owner", false).await?;

    admin.withdraw_operations(&desk.source.id, vec![operation.id.clone()]).await?;
    assert_eq!(refusal().await, Reason::OperationNotFound);
    admin.approve_operations(&desk.source.id, std::slice::from_ref(operation)).await?;

    // This withdrawal commits only when the invoke has passed every check but its last.
    let mut withdrawal = desk
        .fleet
        .hold(&format!("DELETE FROM credential_broker.approvals WHERE operation_id = '{}'", operation.id))
        .await?;
    let (reason, committed) =
        tokio::join!(refusal(), async { withdrawal.blocks(1).await.and(withdrawal.commit().await) });
    assert_eq!((reason, committed?), (Reason::OperationNotFound, ()));

    desk.fleet
        .sql(&format!(
            "UPDATE credential_broker.reservations SET expire_time = now() WHERE tenant_id = '{}'",
            desk.tenant.id
        ))
        .await?;
    assert_eq!(refusal().await, Reason::ReservationOver);
    assert!(desk.api.seen().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_worker_calls_within_its_grant_and_its_successor_learns_what_was_done() -> Result<()> {
    let room = run::Room::new(Fleet::shared_with_vault().await?).await?;
    let api = Api::start(room.fleet).await?;
    let (_, operations) = approve_all(&room.tenant, api.source()).await?;
    let create = &operations["createItem"];
    let get = &operations["getItem"];
    let credential = remember(&room.owner, &[create, get], bearer("t0ken")).await?;
    let own = call(&room.owner, request(get, None), ITEM).await?.receipt;
    let allowance = pb::Allowance {
        credential_id: credential.id.clone(),
        ..run::allow(run::Kind::Operation, &create.id, &[run::Write])
    };
    let grant = run::grant(&room.chat, &[allowance]);
    let first = room.run_task(pb::Task { grant, max_attempts: 2, ..run::task(&room.chat) }).await?;
    let step = |name| named(name, request(create, using(&credential)));

    for ungranted in [request(get, using(&credential)), request(get, None), request(create, ONCE)] {
        assert_eq!(first.member().reserve_call(ungranted).await.reason(), Reason::NotGranted);
    }
    let done = call(first.member(), step("step 1"), NEW_ITEM).await?.receipt;
    let unsent = first.member().reserve_call(step("step 2")).await?;
    room.fleet.lapse(&done.run_id).await?;
    let second = room.claim_next().await?.unwrap();

    assert_eq!(first.member().invoke_call(&unsent, NEW_ITEM).await.reason(), Reason::ClaimLost);
    assert_eq!(second.member().invoke_call(&unsent, NEW_ITEM).await.reason(), Reason::CallTokenInvalid);
    let receipts: Vec<_> = second.member().list_receipts(None).try_collect().await?;
    assert_eq!(receipts, [unsent.receipt.unwrap(), done.clone()]);
    assert_eq!(room.owner.list_receipts(Some(&done.run_id)).try_collect::<Vec<_>>().await?, receipts);
    assert_eq!(second.member().get_receipt(&own.id).await.reason(), Reason::ReceiptNotFound);
    assert!(second.member().reserve_call(step("step 1")).await?.token.is_none());
    call(second.member(), step("step 2"), NEW_ITEM).await?;
    assert_eq!(api.seen().iter().filter(|seen| seen.method == "POST").count(), 2);
    Ok(())
}

#[tokio::test]
async fn a_general_room_reaches_only_a_public_search_and_with_no_members_secret() -> Result<()> {
    let desk = Desk::shared().await?;
    let general = pb::CreateConversationRequest { profile: pb::AssistantProfile::General.into(), ..Default::default() };
    let conversation_id =
        desk.owner.conversations().create_conversation(general).await?.into_inner().conversation.unwrap().id;
    desk.tenant.admin().approve_public_search(&desk.operations["getItem"].id, &[]).await?;
    let there = |operation, credential| bpb::ReserveCallRequest {
        conversation_id: conversation_id.clone(),
        ..desk.request(operation, credential)
    };

    call(&desk.owner, there("getItem", None), ITEM).await?;

    for barred in [there("getItem", ONCE), there("listPrices", None)] {
        assert_eq!(desk.owner.reserve_call(barred).await.reason(), Reason::ProfileForbids);
    }
    assert_eq!(desk.call("getItem", ITEM).await.reason(), Reason::OperationWithheld);
    let found =
        desk.owner.search_operations(bpb::SearchOperationsRequest { conversation_id, ..Default::default() }).await?;
    assert!(matches!(&found.operations[..], [only] if only.name == "getItem"));
    Ok(())
}
