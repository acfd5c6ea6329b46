//! Every address here is one of loopback's, and has a mock of ours behind it.

use custody_tests::{api::*, desk::*, *};

#[tokio::test]
async fn no_call_document_or_token_request_goes_to_an_address_that_is_not_allowed() -> Result<()> {
    let desk = Desk::shared().await?;
    let inside = std::net::TcpListener::bind("127.0.0.2:0")?;
    let plain = Api::cleartext("127.0.0.1").await?;
    inside.set_nonblocking(true)?;
    let port = inside.local_addr()?.port();
    let hosts = ["inside.test", "127.0.0.2", "0x7f.2", "[::ffff:127.0.0.2]"];

    for origin in hosts.map(|host| format!("https://{host}:{port}")).into_iter().chain([plain.url.clone()]) {
        let admin = desk.tenant.admin();
        let document = bpb::Source { document_url: format!("{origin}/openapi.json"), ..Default::default() };
        assert_eq!(admin.register_source(document).await.reason(), Reason::EgressRefused, "{origin}");

        let location = format!("{origin}/openapi.json");
        desk.api.answer(move |_| (StatusCode::FOUND, [("location", location.clone())]));
        let redirected = bpb::Source { document_url: format!("{}/moved", desk.api.url), ..Default::default() };
        assert_eq!(admin.register_source(redirected).await.reason(), Reason::EgressRefused, "{origin}");

        let (_, operations) =
            approve_all(&desk.tenant, bpb::Source { server_url: origin.clone(), ..desk.api.source() }).await?;
        assert_eq!(
            call(&desk.owner, request(&operations["createItem"], None), NEW_ITEM).await.reason(),
            Reason::EgressRefused
        );

        let client = bpb::OAuth { token_url: format!("{origin}/token"), ..oauth_client(&desk.api) };
        assert_eq!(desk.call_once(secret(Kind::Oauth(client)), "getItem", ITEM).await.reason(), Reason::EgressRefused);

        let binding = bpb::Binding { destination: origin, ..desk.api.binding("model") };
        let binding_id = desk.tenant.operator.put_binding(&desk.tenant.name, binding, None).await?.id;
        let request = bpb::CallBindingRequest { binding_id, path: "/v1".into(), ..Default::default() };
        assert_eq!(desk.owner.call_binding(request).await.reason(), Reason::EgressRefused);
    }

    assert!(inside.accept().is_err() && plain.seen().is_empty());
    Ok(())
}

#[tokio::test]
async fn an_operator_can_name_one_cleartext_origin_that_is_not_public() -> Result<()> {
    let named = Api::cleartext("127.0.0.2").await?;
    let neighbour = Api::cleartext("127.0.0.2").await?;
    let by_name = |api: &Api| api.url.replace("127.0.0.2", "inside.test");
    let fleet = Fleet::with(|options| options.origins = vec![by_name(&named)]).await?;
    let tenant = fleet.new_tenant().await?;
    let source = |api| bpb::Source { document_url: format!("{}/openapi.json", by_name(api)), ..Default::default() };

    let (_, operations) = approve_all(&tenant, source(&named)).await?;

    assert_eq!(call(&tenant.admin(), request(&operations["getItem"], None), ITEM).await?.body, "done");
    assert_eq!(tenant.admin().register_source(source(&neighbour)).await.reason(), Reason::EgressRefused);
    Ok(())
}

#[tokio::test]
async fn a_server_must_prove_its_name_before_it_is_sent_a_secret() -> Result<()> {
    let desk = Desk::shared().await?;
    let source = bpb::Source { server_url: desk.api.url.replace("127.0.0.1", "plain.test"), ..desk.api.source() };
    let operation = &approve_all(&desk.tenant, source).await?.1["getItem"];
    let key = remember(&desk.owner, &[operation], api_key("xylo-key", bpb::KeyPlace::Query, "key")).await?;

    let refusal = call(&desk.owner, request(operation, using(&key)), ITEM).await.refusal();

    assert!(
        refusal.reason() == Some(Reason::DestinationUnreachable) && refusal.to_string().contains("TLS"),
        "{refusal}"
    );
    assert!(!format!("{refusal:?}").contains("xylo") && desk.api.seen().is_empty());
    Ok(())
}

#[tokio::test]
async fn no_credential_follows_a_redirect_though_a_document_does() -> Result<()> {
    let desk = Desk::shared().await?;
    let other = Api::start(desk.fleet).await?;
    let url = other.url.clone();
    desk.api.answer(move |seen| {
        (StatusCode::TEMPORARY_REDIRECT, [("location", format!("{url}{}", seen.target.replace("/moved", "")))])
    });

    let called = desk.call_once(api_key("xylo-key", bpb::KeyPlace::Query, "key"), "getItem", ITEM).await?;
    assert_eq!(
        (called.status, &called.headers["location"]),
        (307, &format!("{}/api/items/7?key=[REDACTED:secret]", other.url))
    );
    let client = secret(Kind::Oauth(oauth_client(&desk.api)));
    assert_eq!(desk.call_once(client, "getItem", ITEM).await.reason(), Reason::DestinationUnreachable);
    assert!(other.seen().is_empty());

    let moved = bpb::Source { document_url: format!("{}/moved/openapi.json", desk.api.url), ..Default::default() };
    assert_eq!(approve_all(&desk.tenant, moved).await?.1.len(), desk.operations.len());
    Ok(())
}
