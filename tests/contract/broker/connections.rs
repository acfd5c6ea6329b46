use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{
    api::{
        issuer::{self, Issuer, REDIRECT, start},
        *,
    },
    desk::*,
    order::{Fate, Target, count, subject},
    *,
};
use serde_json::json;

/// A desk whose API takes only the tokens of an issuer, at which the tenant has an application.
async fn with_issuer(desk: Desk<'_>) -> Result<(Desk<'_>, Issuer, bpb::Application)> {
    let issuer = Issuer::start(desk.fleet).await?;
    let application = issuer.register(&desk.tenant.admin(), &desk.api.url).await?;
    let grants = issuer.grants.clone();
    desk.api.answer(move |seen| match grants.lock().unwrap().accepts(seen) {
        true => (StatusCode::OK, seen.header("authorization").to_owned()),
        false => (StatusCode::UNAUTHORIZED, String::new()),
    });
    Ok((desk, issuer, application))
}

async fn shared() -> Result<(Desk<'static>, Issuer, bpb::Application)> {
    with_issuer(Desk::shared().await?).await
}

#[tokio::test]
async fn a_member_is_told_to_connect_does_so_on_another_replica_and_is_revoked_on_leaving() -> Result<()> {
    let (desk, issuer, application) = shared().await?;
    let write = bpb::ReserveCallRequest { request_id: "order 1".into(), ..desk.request("listPrices", None) };
    for (request, arguments) in [(desk.request("getItem", None), ITEM), (write.clone(), "{}")] {
        let refusal = call(&desk.owner, request, arguments).await.refusal();
        assert_eq!(
            (refusal.reason(), refusal.metadata("source_id")),
            (Some(Reason::ConnectionNeeded), Some(&*desk.source.id))
        );
    }
    assert_eq!(desk.api.seen().len(), 1, "an operation that states its need of a secret is not sent without one");

    let started = desk.owner.start_connection(start(&desk.source.id)).await?;
    let connection = desk.owner_elsewhere().await?.finish_connection(issuer.agree(&started)).await?;

    assert_eq!((&connection.source_id, &connection.application_id), (&desk.source.id, &application.id));
    assert_eq!(call(&desk.owner, write, "{}").await?.body, "Bearer [REDACTED:secret]");
    let verifier = &issuer.forms("/token")[0]["code_verifier"];
    let state = &started.state;
    let secrets = format!("access-1|refresh-1|client-secret|{verifier}|{state}");
    assert!(!format!("{started:?}").contains(verifier));
    assert_eq!(desk.fleet.tables_with(&desk.tenant.id, &secrets).await?, [""; 0]);
    assert_eq!(desk.fleet.tables_with(&desk.tenant.id, "/revoke").await?, ["credential_broker.applications"]);
    let stranger = call(&desk.tenant.member("stranger"), desk.request("getItem", None), ITEM).await;
    assert_eq!(stranger.reason(), Reason::ConnectionNeeded);

    assert!(desk.owner.disconnect(&connection.id).await?.revoked);
    assert!(issuer.grants().live.is_empty());
    assert!(
        matches!(&desk.in_vault().await?[..], [only] if only.contains("client-secret") && !only.contains("refresh"))
    );
    Ok(())
}

#[tokio::test]
async fn a_state_works_once_for_its_member_its_redirect_and_its_issuer_until_it_expires() -> Result<()> {
    let (desk, issuer, _) = shared().await?;
    let agreed = async || anyhow::Ok(issuer.agree(&desk.owner.start_connection(start(&desk.source.id)).await?));
    let elsewhere = "https://elsewhere.test";
    type Spoil = fn(&mut bpb::FinishConnectionRequest);
    let spoiled: [(Spoil, _); 3] = [
        (|request| request.issuer = "https://elsewhere.test".into(), Reason::IssuerMismatch),
        (|request| request.issuer.clear(), Reason::IssuerMismatch),
        (|request| request.redirect_uri = "https://gateway.test/other".into(), Reason::ConsentInvalid),
    ];
    for (spoil, reason) in spoiled {
        let right = agreed().await?;
        let mut wrong = right.clone();
        spoil(&mut wrong);
        let refusal = desk.owner.finish_connection(wrong).await.refusal();
        assert!(refusal.reason() == Some(reason) && !format!("{refusal:?}").contains(elsewhere));
        assert_eq!(desk.owner.finish_connection(right).await.reason(), Reason::ConsentInvalid);
    }
    let late = agreed().await?;
    let tenant = &desk.tenant.id;
    desk.fleet
        .sql(&format!("UPDATE credential_broker.consents SET expire_time = now() WHERE tenant_id = '{tenant}'"))
        .await?;
    assert_eq!(desk.owner.finish_connection(late).await.reason(), Reason::ConsentInvalid);
    let oldest = agreed().await?;
    let mut right = oldest.clone();
    for _ in 0..16 {
        right = agreed().await?;
    }
    assert_eq!(desk.owner.finish_connection(oldest).await.reason(), Reason::ConsentInvalid);
    assert_eq!(desk.tenant.member("stranger").finish_connection(right.clone()).await.reason(), Reason::ConsentInvalid);
    assert!(issuer.forms("/token").is_empty());

    let first =
        bpb::FinishConnectionRequest { request_id: "first".into(), redirect_uri: REDIRECT.into(), ..right.clone() };
    let connection = desk.owner.finish_connection(first.clone()).await?;

    assert_eq!(desk.owner.finish_connection(first).await?, connection);
    assert_eq!(desk.owner.finish_connection(right).await.reason(), Reason::ConsentInvalid);
    assert_eq!(issuer.forms("/token").len(), 1);
    let finishes = ListEventsRequest { action: Action::ConnectionFinish.into(), ..Default::default() };
    assert_eq!(desk.tenant.events(finishes, 11).await?.len(), 11);
    Ok(())
}

#[tokio::test]
async fn an_application_with_no_issuer_takes_an_iss_only_from_the_origins_of_its_endpoints() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Issuer::start(desk.fleet).await?;
    let application = bpb::Application {
        issuer: String::new(),
        authorization_url: "https://accounts.test/authorize".into(),
        token_url: format!("{}/token", issuer.api.url),
        ..issuer.application(&desk.api.url)
    };
    desk.tenant.admin().applications().register(application, Some("client-secret".into())).await?;

    for (named, is_taken) in [("https://accounts.test", true), ("", true), ("https://elsewhere.test", false)] {
        let agreed = issuer.agree(&desk.owner.start_connection(start(&desk.source.id)).await?);
        let finished =
            desk.owner.finish_connection(bpb::FinishConnectionRequest { issuer: named.into(), ..agreed }).await;
        assert_eq!(finished.err().and_then(|error| error.reason()), (!is_taken).then_some(Reason::IssuerMismatch));
    }
    Ok(())
}

#[tokio::test]
async fn a_rotated_secret_keeps_members_connected_and_a_deleted_application_ends_them() -> Result<()> {
    let (desk, issuer, application) = shared().await?;
    let applications = desk.tenant.operator.applications(&desk.tenant.name);
    issuer.grants().overrides = json!({ "expires_in": 0.001 });
    let connection = issuer.connect(&desk.owner, &desk.source.id).await?;
    let guest = desk.tenant.member("guest");
    let under_way = guest.start_connection(start(&desk.source.id)).await?;
    issuer.grants().clients.insert("app".into(), "second-secret".into());
    assert_eq!(desk.call("getItem", ITEM).await.reason(), Reason::ApplicationNeeded);

    applications.rotate_secret(&application.id, "second-secret".into()).await?;

    assert_eq!(desk.call("getItem", ITEM).await?.status, 200);
    guest.finish_connection(issuer.agree(&under_way)).await?;
    assert!(issuer.forms("/token").iter().all(|form| form["grant_type"] != "client_credentials"));
    assert!(desk.in_vault().await?.iter().all(|secret| !secret.contains("client-secret")));

    applications.delete(&application.id).await?;
    let refusal = desk.call("getItem", ITEM).await.refusal();
    assert_eq!(
        (refusal.reason(), refusal.metadata("credential_id")),
        (Some(Reason::CredentialNeeded), Some(&*connection.id))
    );
    assert!(work::all(desk.owner.list_credentials()).await?[0].lapsed);
    assert_eq!(desk.owner.start_connection(start(&desk.source.id)).await.reason(), Reason::ApplicationNeeded);
    Ok(())
}

#[tokio::test]
async fn a_revoked_grant_is_tried_once_and_connecting_again_keeps_the_id() -> Result<()> {
    let (desk, issuer, _) = shared().await?;
    let connection = issuer.connect(&desk.owner, &desk.source.id).await?;
    issuer.grants().live.clear();

    for _ in 0..3 {
        let refusal = desk.call("createItem", NEW_ITEM).await.refusal();
        assert_eq!(
            (refusal.reason(), refusal.metadata("source_id")),
            (Some(Reason::CredentialNeeded), Some(&*desk.source.id))
        );
    }

    assert_eq!((issuer.forms("/token").len(), desk.api.seen().len()), (2, 1));
    assert_eq!(desk.owner.replace_credential(&connection.id, bearer("a token")).await.reason(), Reason::FieldInvalid);
    assert_eq!(issuer.connect(&desk.owner, &desk.source.id).await?.id, connection.id);
    assert_eq!(desk.call("createItem", NEW_ITEM).await?.status, 200);
    Ok(())
}

#[tokio::test]
async fn a_token_with_no_refresh_token_lasts_and_never_becomes_the_applications_own() -> Result<()> {
    let (desk, issuer, _) = shared().await?;
    issuer.grants().overrides = json!({ "refresh_token": null, "expires_in": null });
    issuer.connect(&desk.owner, &desk.source.id).await?;
    assert_eq!(desk.call("getItem", ITEM).await?.status, 200);

    issuer.grants().live.clear();

    assert_eq!(desk.call("getItem", ITEM).await.reason(), Reason::CredentialNeeded);
    assert_eq!(issuer.forms("/token").len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_missing_scope_is_named_and_added_to_those_that_the_connection_has() -> Result<()> {
    let (desk, issuer, _) = shared().await?;
    let asking = |scope: &str| bpb::StartConnectionRequest { scopes: vec![scope.into()], ..start(&desk.source.id) };
    desk.owner.finish_connection(issuer.agree(&desk.owner.start_connection(asking("read")).await?)).await?;
    let challenge = r#"Bearer error="insufficient_scope", scope="stock:write access-1 $(date)""#;
    desk.api.answer(move |_| (StatusCode::FORBIDDEN, [("www-authenticate", challenge)]));

    let refusal = desk.call("createItem", NEW_ITEM).await.refusal();

    assert_eq!((refusal.reason(), refusal.metadata("scopes")), (Some(Reason::ConnectionNeeded), Some("stock:write")));
    assert_eq!(issuer::query(&desk.owner.start_connection(asking("stock:write")).await?)["scope"], "read stock:write");
    Ok(())
}

#[tokio::test]
async fn a_member_with_two_accounts_names_one_and_a_claim_gets_only_its_grants() -> Result<()> {
    let (desk, issuer, _) = shared().await?;
    let entered = bpb::Credential { source_id: desk.source.id.clone(), ..Default::default() };
    desk.owner.remember_credential(entered, bearer("a token")).await?;
    issuer.connect(&desk.owner, &desk.source.id).await?;
    assert_eq!(desk.call("getItem", ITEM).await?.status, 200);
    let account = Some(bpb::start_connection_request::Account::Another(true));
    let started =
        desk.owner.start_connection(bpb::StartConnectionRequest { account, ..start(&desk.source.id) }).await?;
    let second = desk.owner.finish_connection(issuer.agree(&started)).await?;
    assert_eq!(desk.call("getItem", ITEM).await.reason(), Reason::FieldInvalid);

    let allow = |name: &str, effect| run::allow(run::Kind::Operation, &desk.operations[name].id, &[effect]);
    let allowances =
        [pb::Allowance { credential_id: second.id, ..allow("getItem", run::Read) }, allow("createItem", run::Write)];
    let turn = desk.owner.start_turn(run::turn(&desk.owner.chat(&[]).await?, &allowances)).await?;
    let claim = desk.fleet.client("worker")?.worker().claim_run(&desk.tenant.name, &turn.id, run::LEASE).await?;

    call(claim.member(), desk.request("getItem", None), ITEM).await?;
    assert_eq!(desk.api.last().header("authorization"), "Bearer access-2");
    assert_eq!(
        call(claim.member(), desk.request("createItem", None), NEW_ITEM).await.reason(),
        Reason::ConnectionNeeded
    );
    assert_eq!(desk.api.last().header("authorization"), "");
    Ok(())
}

#[tokio::test]
async fn a_public_search_in_a_general_room_goes_without_the_members_connection() -> Result<()> {
    let (desk, issuer, _) = shared().await?;
    issuer.connect(&desk.owner, &desk.source.id).await?;
    desk.api.answer(|_| "found");
    let operation = &desk.operations["getItem"];
    desk.tenant.admin().approve_public_search(&operation.id, &operation.schema_digest).await?;
    let general = pb::CreateConversationRequest { profile: pb::AssistantProfile::General.into(), ..Default::default() };
    let conversation_id =
        desk.owner.conversations().create_conversation(general).await?.into_inner().conversation.unwrap().id;

    call(&desk.owner, bpb::ReserveCallRequest { conversation_id, ..request(operation, None) }, ITEM).await?;

    assert_eq!(desk.api.last().header("authorization"), "");
    Ok(())
}

#[tokio::test]
async fn an_erasure_revokes_and_an_issuer_that_is_down_keeps_nothing_in_vault() -> Result<()> {
    let (desk, issuer, _) = shared().await?;
    let guest = desk.tenant.member("guest");
    issuer.connect(&desk.owner, &desk.source.id).await?;
    desk.owner.start_connection(start(&desk.source.id)).await?;
    assert!(order::export(&desk.owner).await?.contains(REDIRECT));

    let order = desk.tenant.erase(subject("owner")).await?;

    let stores = ["credentials", "consents", "revoked_grants"];
    assert_eq!(stores.map(|store| count(&order.done, store, Fate::Removed)), [1, 1, 1]);
    assert!(issuer.grants().live.is_empty());

    let connection = issuer.connect(&guest, &desk.source.id).await?;
    issuer.grants().is_down = true;
    assert!(!guest.disconnect(&connection.id).await?.revoked);
    assert_eq!(desk.in_vault().await?.len(), 1);
    issuer.grants().is_down = false;
    eventually("the tokens are revoked", async || Ok(issuer.grants().live.is_empty().then_some(()))).await?;

    issuer.connect(&guest, &desk.source.id).await?;
    desk.tenant.erase(Target::Tenant(true)).await?;
    assert!(issuer.grants().live.is_empty() && desk.in_vault().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn an_application_is_refused_if_its_issuer_is_not_as_it_says_or_out_of_bounds() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Issuer::start(desk.fleet).await?;
    let admin = desk.tenant.admin();
    let right = issuer.grants().metadata.clone();
    let wrongs = [
        ("issuer", "https://elsewhere.test", Reason::IssuerUnusable),
        ("authorization_endpoint", "javascript:alert(1)", Reason::IssuerUnusable),
        ("token_endpoint", "http://plain.test/token", Reason::EgressRefused),
    ];
    for (field, value, reason) in wrongs {
        issuer.grants().metadata = right.clone();
        issuer.grants().metadata[field] = value.into();
        assert_eq!(issuer.register(&admin, &desk.api.url).await.reason(), reason, "{field}");
    }
    issuer.grants().metadata = right;
    let with = |name: &str| bpb::Application {
        authorization_parameters: [(name.to_owned(), "offline".to_owned())].into(),
        ..issuer.application(&desk.api.url)
    };
    assert_eq!(admin.applications().register(with("redirect_uri"), None).await.reason(), Reason::FieldInvalid);
    assert!(desk.in_vault().await?.is_empty());

    admin.applications().register(with("access_type"), None).await?;
    assert_eq!(issuer::query(&desk.owner.start_connection(start(&desk.source.id)).await?)["access_type"], "offline");
    let plain = bpb::StartConnectionRequest { redirect_uri: "http://gateway.test/".into(), ..start(&desk.source.id) };
    assert_eq!(desk.owner.start_connection(plain).await.reason(), Reason::FieldInvalid);
    Ok(())
}
