use custody_tests::{desk::*, *};
use futures::future::join_all;

#[tokio::test]
async fn a_secret_entered_at_one_replica_serves_one_call_made_at_another() -> Result<()> {
    let desk = Desk::shared().await?;
    let elsewhere = desk.owner_elsewhere().await?;
    let reserved = desk.enter("createItem", bearer("one-time-token")).await?;
    let dump = desk.fleet.dump(&desk.tenant.id).await?;
    assert!(dump.holds(&receipt_id(&reserved)));
    assert!(
        !dump.holds("one-time-token")
            && !dump.holds(&reserved.token.clone().unwrap().value)
            && desk.in_vault().await?.is_empty()
    );

    let invokes = join_all([&elsewhere; 8].map(|member| member.invoke_call(&reserved, NEW_ITEM))).await;

    let replies = invokes.into_iter().map(|invoked| Ok(invoked?.reply)).collect::<Result<Vec<_>>>()?;
    assert_eq!(replies.iter().flatten().count(), 1);
    assert!(matches!(&desk.api.seen()[..], [only] if only.header("authorization") == "Bearer one-time-token"));
    let again = desk.owner.submit_credential(&receipt_id(&reserved), &reserved.destination, bearer("another")).await;
    assert_eq!(again.reason(), Reason::ReservationOver);
    assert_eq!(call(&desk.owner, desk.request("createItem", ONCE), NEW_ITEM).await.reason(), Reason::CredentialNeeded);
    Ok(())
}

#[tokio::test]
async fn a_failed_invoke_wipes_the_secret_and_it_can_be_entered_again() -> Result<()> {
    let desk = Desk::shared().await?;
    let elsewhere = desk.owner_elsewhere().await?;
    let reserved = desk.enter("getItem", bearer("first-token")).await?;

    assert_eq!(elsewhere.invoke_call(&reserved, "{}").await.reason(), Reason::ArgumentsInvalid);
    let refusal = desk.owner.invoke_call(&reserved, ITEM).await.refusal();
    assert!(refusal.reason() == Some(Reason::CredentialNeeded) && refusal.to_string().ends_with("enter it again"));

    elsewhere.submit_credential(&receipt_id(&reserved), &reserved.destination, bearer("second-token")).await?;
    desk.owner.invoke_call(&reserved, ITEM).await?;
    assert!(matches!(&desk.api.seen()[..], [only] if only.header("authorization") == "Bearer second-token"));
    Ok(())
}

#[tokio::test]
async fn a_member_enters_a_secret_for_their_workers_call_and_only_for_its_destination() -> Result<()> {
    let room = run::Room::new(Fleet::shared_with_vault().await?).await?;
    let api = api::Api::start(room.fleet).await?;
    let operation = &approve_all(&room.tenant, api.source()).await?.1["getItem"];
    let claim = room.turn(&[run::allow(run::Kind::Operation, &operation.id, &[run::Read])]).await?;
    let reserved = claim.member().reserve_call(request(operation, ONCE)).await?;
    let submit = async |member: &Member, destination| {
        member.submit_credential(&receipt_id(&reserved), destination, bearer("t0ken")).await
    };

    assert_eq!(submit(claim.member(), &api.url).await.reason(), Reason::RoleNotAdmitted);
    assert_eq!(submit(&room.owner, "https://elsewhere.test").await.reason(), Reason::CredentialNotBound);
    submit(&room.owner, &api.url).await?;

    claim.member().invoke_call(&reserved, ITEM).await?;
    assert_eq!(api.last().header("authorization"), "Bearer t0ken");
    Ok(())
}

#[tokio::test]
async fn a_member_can_have_only_so_many_secrets_waiting() -> Result<()> {
    let desk = Desk::shared().await?;
    let first = desk.enter("getItem", bearer("t0ken")).await?;
    for _ in 1..16 {
        desk.enter("getItem", bearer("t0ken")).await?;
    }
    assert_eq!(desk.enter("getItem", bearer("t0ken")).await.reason(), Reason::QuotaExceeded);

    desk.owner.invoke_call(&first, ITEM).await?;
    desk.enter("getItem", bearer("t0ken")).await?;
    Ok(())
}
