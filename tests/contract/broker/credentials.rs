use custody_tests::{api::Api, desk::*, *};
use futures::TryStreamExt;

use bpb::KeyPlace;

#[tokio::test]
async fn each_kind_of_secret_is_sent_where_it_belongs() -> Result<()> {
    let desk = Desk::shared().await?;
    let basic = secret(Kind::Basic(bpb::Basic { username: Some("kim".into()), password: Some("open sesame".into()) }));
    for (secret, header, value, target) in [
        (bearer("t0ken"), "authorization", "Bearer t0ken", "/api/items/7"),
        (basic, "authorization", "Basic a2ltOm9wZW4gc2VzYW1l", "/api/items/7"),
        (api_key("k3y/+", KeyPlace::Header, "X-Key"), "x-key", "k3y/+", "/api/items/7"),
        (api_key("k3y/+", KeyPlace::Cookie, "session"), "cookie", "session=k3y/+", "/api/items/7"),
        (api_key("k3y/+", KeyPlace::Query, "key"), "authorization", "", "/api/items/7?key=k3y%2F%2B"),
    ] {
        desk.call_with(&desk.remember(secret.clone()).await?, "getItem", ITEM).await?;
        desk.call_once(secret, "getItem", ITEM).await?;
        for seen in desk.api.seen().iter().rev().take(2) {
            assert_eq!((seen.header(header), seen.target.as_str()), (value, target));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_key_goes_by_the_security_scheme_and_no_argument_can_stand_in_for_it() -> Result<()> {
    let desk = Desk::shared().await?;
    let key = desk.remember(api_key("k3y-value", KeyPlace::Unspecified, "")).await?;

    desk.call_with(&key, "listPrices", "{}").await?;
    assert_eq!(desk.api.last().target, "/api/prices?api_key=k3y-value");
    assert_eq!(desk.call_with(&key, "getItem", ITEM).await.reason(), Reason::CredentialNotBound);

    desk.call_once(api_key("k3y-value", KeyPlace::Query, "tags"), "getItem", r#"{"id": "7", "tags": ["mine"]}"#)
        .await?;
    assert_eq!(desk.api.last().target, "/api/items/7?tags=k3y-value");
    Ok(())
}

#[tokio::test]
async fn a_client_certificate_opens_mutual_tls_for_its_own_calls_alone() -> Result<()> {
    let desk = Desk::shared().await?;
    let guarded = Api::secure(desk.fleet, true).await?;
    let (_, operations) =
        approve_all(&desk.tenant, bpb::Source { server_url: guarded.url.clone(), ..desk.api.source() }).await?;
    let operation = &operations["getItem"];
    let files = desk.fleet.issue("client", &[])?;
    let pair = |key| {
        let chain = std::fs::read_to_string(&files.certificate)?;
        let key = Some(std::fs::read_to_string(key)?.into());
        Result::<_>::Ok(secret(Kind::ClientCertificate(bpb::ClientCertificate { chain, key })))
    };
    let credential = remember(&desk.owner, &[operation], pair(&files.key)?).await?;

    assert_eq!(call(&desk.owner, request(operation, using(&credential)), ITEM).await?.body, "done");

    assert!(call(&desk.owner, request(operation, None), ITEM).await.is_err());
    assert_eq!(guarded.seen().len(), 1);
    let mismatched = pair(&desk.fleet.issue("other", &[])?.key)?;
    assert_eq!(remember(&desk.owner, &[operation], mismatched).await.reason(), Reason::FieldInvalid);
    Ok(())
}

#[tokio::test]
async fn a_remembered_secret_is_in_vault_alone_until_it_is_replaced_or_forgotten() -> Result<()> {
    let desk = Desk::shared().await?;
    let elsewhere = desk.owner_elsewhere().await?;
    let credential = desk.remember(bearer("first-token")).await?;
    assert!(credential.id.starts_with("urn:"));
    assert_eq!(desk.owner.list_credentials().try_collect::<Vec<_>>().await?, std::slice::from_ref(&credential));
    assert!(matches!(&desk.in_vault().await?[..], [only] if only.contains("first-token")));
    call(&elsewhere, desk.request("getItem", using(&credential)), ITEM).await?;

    desk.owner.replace_credential(&credential.id, bearer("second-token")).await?;
    assert!(matches!(&desk.in_vault().await?[..], [only] if only.contains("second-token")));
    call(&elsewhere, desk.request("getItem", using(&credential)), ITEM).await?;
    assert_eq!(desk.api.last().header("authorization"), "Bearer second-token");

    let reserved = elsewhere.reserve_call(desk.request("getItem", using(&credential))).await?;
    assert!(desk.owner.forget_credential(&credential.id).await?);
    assert_eq!(elsewhere.invoke_call(&reserved, ITEM).await.reason(), Reason::CredentialNotFound);
    assert!(!desk.owner.forget_credential(&credential.id).await?);
    assert_eq!((desk.in_vault().await?.len(), desk.api.seen().len()), (0, 2));
    Ok(())
}

#[tokio::test]
async fn a_repeated_request_remembers_once() -> Result<()> {
    let desk = Desk::shared().await?;
    let credential = desk.remember(bearer("first-token")).await?;
    let request = bpb::RememberCredentialRequest {
        request_id: "again".into(),
        credential: Some(credential),
        secret: Some(bearer("other")),
    };
    let send =
        async || desk.owner.credentials().remember_credential(request.clone()).await.map(tonic::Response::into_inner);

    assert_eq!(send().await?, send().await?);

    assert_eq!(desk.in_vault().await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_credential_serves_only_its_owner_its_operations_and_its_destinations() -> Result<()> {
    let desk = Desk::shared().await?;
    let other_api = Api::start(desk.fleet).await?;
    let (_, elsewhere) = approve_all(&desk.tenant, other_api.source()).await?;
    let own = &desk.operations["getItem"];
    let foreign = &elsewhere["getItem"];
    let bounds = bpb::Credential {
        destinations: vec![format!("{}/", desk.api.url)],
        operation_ids: vec![own.id.clone(), foreign.id.clone()],
        ..Default::default()
    };
    let credential = desk.owner.remember_credential(bounds, bearer("t0ken")).await?;
    desk.call_with(&credential, "getItem", ITEM).await?;

    for (member, operation, reason) in [
        (&desk.tenant.admin(), own, Reason::CredentialNotFound),
        (&desk.owner, &desk.operations["createItem"], Reason::CredentialNotBound),
        (&desk.owner, foreign, Reason::CredentialNotBound),
    ] {
        assert_eq!(member.reserve_call(request(operation, using(&credential))).await.reason(), reason);
    }

    assert_eq!(desk.owner.list_receipts(None).try_collect::<Vec<_>>().await?.len(), 1);
    let denials = custody_proto::audit::v1::ListEventsRequest {
        outcome: custody_proto::audit::v1::Outcome::Denied.into(),
        ..Default::default()
    };
    assert_eq!(desk.tenant.events(denials, 3).await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn without_vault_remembering_is_refused_with_the_remedy() -> Result<()> {
    let desk = Desk::new(Fleet::shared().await?).await?;

    let refusal = desk.remember(bearer("t0ken")).await.refusal();

    assert_eq!(refusal.reason(), Some(Reason::VaultRequired));
    assert!(refusal.to_string().contains("custody up --with vault"));
    assert_eq!(desk.call_once(bearer("t0ken"), "getItem", ITEM).await?.status, 200);
    Ok(())
}

#[tokio::test]
async fn a_secret_that_cannot_be_sent_is_refused_and_not_quoted() -> Result<()> {
    let desk = Desk::shared().await?;
    let oauth = |client| secret(Kind::Oauth(client));
    for bad in [
        bpb::Secret::default(),
        bearer("xyz"),
        bearer("xylo\r\nx-injected: 1"),
        bearer("xylo "),
        bearer(&"xylo".repeat(3000)),
        api_key("xylo", KeyPlace::Header, "Host"),
        api_key("xylo", KeyPlace::Query, ""),
        secret(Kind::Basic(bpb::Basic { username: Some("xylo:phone".into()), password: None })),
        oauth(bpb::OAuth { client_secret: None, ..oauth_client(&desk.api) }),
        oauth(bpb::OAuth { token_url: "https://app:xylo@issuer.test/token".into(), ..oauth_client(&desk.api) }),
    ] {
        let refusal = desk.remember(bad).await.refusal();
        assert_eq!(refusal.reason(), Some(Reason::FieldInvalid), "{refusal}");
        assert!(!format!("{refusal:?}").contains("xyl"));
    }
    assert_eq!(desk.in_vault().await?.len(), 0);
    assert!(!format!("{:?}", bearer("xylo")).contains("xylo"));
    Ok(())
}

#[test]
fn no_response_has_a_field_that_could_hold_a_secret() -> Result<()> {
    let pool = prost_reflect::DescriptorPool::decode(custody_proto::DESCRIPTORS)?;
    let reaches_secret = |message: prost_reflect::MessageDescriptor| {
        let mut open = vec![message];
        let mut seen = std::collections::HashSet::new();
        while let Some(message) = open.pop() {
            if seen.insert(message.name().to_owned()) {
                open.extend(message.fields().filter_map(|field| field.kind().as_message().cloned()));
            }
        }
        seen.contains("SecretText")
    };
    let methods = Vec::from_iter(pool.services().flat_map(|service| Vec::from_iter(service.methods())));
    let taking =
        Vec::from_iter(methods.iter().filter(|method| reaches_secret(method.input())).map(|method| method.name()));

    assert_eq!(
        taking,
        [
            "RegisterApplication",
            "RotateApplicationSecret",
            "PutBinding",
            "SubmitCredential",
            "RememberCredential",
            "ReplaceCredential",
            "FinishConnection"
        ]
    );
    assert!(!methods.iter().any(|method| reaches_secret(method.output())));
    Ok(())
}
