use custody_tests::{api::*, desk::*, *};
use futures::TryStreamExt;

use bpb::binding_service_client::BindingServiceClient;

fn at(binding: &bpb::Binding, path: &str) -> bpb::CallBindingRequest {
    bpb::CallBindingRequest { binding_id: binding.id.clone(), path: path.into(), ..Default::default() }
}

fn header(name: &str, value: &str) -> Vec<bpb::Header> {
    vec![bpb::Header { name: name.into(), value: value.into() }]
}

#[tokio::test]
async fn a_binding_serves_any_request_to_its_paths_for_a_granted_worker_and_for_retrieval() -> Result<()> {
    let room = run::Room::new(Fleet::shared_with_vault().await?).await?;
    let api = Api::start(room.fleet).await?;
    let tenant = &room.tenant;
    let model = tenant.operator.put_binding(&tenant.name, api.binding("model"), Some(bearer("provider-key"))).await?;
    let other = tenant.operator.put_binding(&tenant.name, api.binding("other"), None).await?;
    let claim = room.turn(&[run::allow(run::Kind::ModelBinding, &model.id, &[run::Invoke])]).await?;
    let request = bpb::CallBindingRequest {
        body: "say [REDACTED:email]".into(),
        headers: header("Content-Type", "text/plain"),
        ..at(&model, "/v1/chat?stream=1")
    };

    for _ in 0..2 {
        assert_eq!(claim.member().call_binding(request.clone()).await?.bytes().await?, b"done");
    }
    let config = room.fleet.config("retrieval");
    let mut retrieval = BindingServiceClient::new(config.channel(&config.credential_broker_url)?);
    retrieval
        .call_binding(bpb::CallBindingRequest { tenant_id: tenant.id.clone(), ..request })
        .await?
        .into_inner()
        .message()
        .await?;

    assert_eq!(claim.member().call_binding(at(&other, "/v1")).await.reason(), Reason::NotGranted);
    assert_eq!(api.seen().len(), 3);
    for seen in api.seen() {
        assert_eq!([&seen.method, &seen.target, &seen.body], ["POST", "/v1/chat?stream=1", "say [REDACTED:email]"]);
        assert_eq!([seen.header("authorization"), seen.header("content-type")], ["Bearer provider-key", "text/plain"]);
    }
    assert!(room.owner.list_receipts(None).try_next().await?.is_none());
    Ok(())
}

#[tokio::test]
async fn no_request_leaves_a_bindings_paths_or_steers_its_connection() -> Result<()> {
    let desk = Desk::shared().await?;
    let model = desk
        .tenant
        .operator
        .put_binding(&desk.tenant.name, desk.api.binding("model"), Some(bearer("provider-key")))
        .await?;
    let refusal = async |request| desk.owner.call_binding(request).await.reason();

    for path in ["/", "/v10", "/admin?/v1", "//v1/x"] {
        assert_eq!(refusal(at(&model, path)).await, Reason::CredentialNotBound, "{path}");
    }
    for path in [
        "",
        "@elsewhere.test/v1",
        "/v1/../admin",
        "/v1/%2e%2E/admin",
        "/v1/..%2Fadmin",
        r"/v1/..\admin",
        "/v1/a b",
        "/v1?a\r\nb",
    ] {
        assert_eq!(refusal(at(&model, path)).await, Reason::FieldInvalid, "{path}");
    }
    for (name, value) in [
        ("Host", "elsewhere.test"),
        ("Authorization", "x"),
        ("Range", "bytes=0-1"),
        ("x-note", "a\r\nb: c"),
        ("a b", "c"),
    ] {
        assert_eq!(
            refusal(bpb::CallBindingRequest { headers: header(name, value), ..at(&model, "/v1") }).await,
            Reason::FieldInvalid,
            "{name}"
        );
    }
    assert_eq!(
        refusal(bpb::CallBindingRequest { method: "TRACE".into(), ..at(&model, "/v1") }).await,
        Reason::FieldInvalid
    );
    assert!(desk.api.seen().is_empty());
    Ok(())
}

#[tokio::test]
async fn putting_a_binding_again_replaces_its_secret_and_deleting_it_destroys_that() -> Result<()> {
    let desk = Desk::shared().await?;
    let operator = &desk.tenant.operator;
    let name = &desk.tenant.name;
    let first = operator.put_binding(name, desk.api.binding("model"), Some(bearer("first-key"))).await?;
    desk.owner.call_binding(at(&first, "/v1")).await?;

    let second = operator.put_binding(name, desk.api.binding("model"), Some(bearer("second-key"))).await?;
    desk.owner.call_binding(at(&first, "/v1")).await?;
    assert_eq!(desk.api.last().header("authorization"), "Bearer second-key");
    assert!(matches!(&desk.in_vault().await?[..], [only] if only.contains("second-key")));
    assert_eq!(operator.list_bindings(name).try_collect::<Vec<_>>().await?, [second]);

    operator.delete_binding(name, "model").await?;
    assert_eq!(desk.owner.call_binding(at(&first, "/v1")).await.reason(), Reason::BindingNotFound);
    assert!(desk.in_vault().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_source_uses_a_binding_only_if_the_operator_lets_it_and_only_at_its_destination() -> Result<()> {
    let desk = Desk::shared().await?;
    let tenant = &desk.tenant;
    let other = Api::start(desk.fleet).await?;
    let put = async |serves_sources| {
        tenant
            .operator
            .put_binding(
                &tenant.name,
                bpb::Binding { serves_sources, ..desk.api.binding("search") },
                Some(bearer("tenant-key")),
            )
            .await
    };
    let binding_id = put(false).await?.id;
    let source = |api: &Api| bpb::Source { binding_id: binding_id.clone(), ..api.source() };
    assert_eq!(tenant.admin().register_source(source(&desk.api)).await.reason(), Reason::BindingNotFound);

    put(true).await?;

    let here = approve_all(tenant, source(&desk.api)).await?.1;
    let elsewhere = approve_all(tenant, source(&other)).await?.1;
    call(&desk.owner, request(&here["getItem"], None), ITEM).await?;
    assert_eq!(desk.api.last().header("authorization"), "Bearer tenant-key");
    let refusal = call(&desk.owner, request(&elsewhere["getItem"], None), ITEM).await.reason();
    assert_eq!((refusal, other.seen().len()), (Reason::CredentialNotBound, 0));
    Ok(())
}
