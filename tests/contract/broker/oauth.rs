use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use aws_lc_rs::{
    digest::{SHA256, digest},
    signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use custody_tests::{api::*, desk::*, *};
use futures::future::try_join_all;
use serde_json::{Value, json};

#[tokio::test]
async fn ten_calls_on_two_replicas_with_an_expired_token_cause_one_refresh() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Api::issuer(desk.fleet).await?;
    let members = [desk.owner.clone(), desk.owner_elsewhere().await?];
    let expired = (Some("access-0".into()), Some(std::time::UNIX_EPOCH.into()));
    let client = bpb::OAuth {
        refresh_token: Some("refresh-0".into()),
        access_token: expired.0,
        access_expire_time: expired.1,
        ..oauth_client(&issuer)
    };
    let credential = desk.remember(secret(Kind::Oauth(client))).await?;
    desk.api.answer(|seen| format!("{} refresh-1 client-secret", seen.header("authorization")));

    let calls =
        members.iter().cycle().take(10).map(|member| call(member, desk.request("getItem", using(&credential)), ITEM));
    let calls = try_join_all(calls).await?;

    let [asked] = &issuer.seen()[..] else { panic!("{} refreshes", issuer.seen().len()) };
    assert_eq!(
        (asked.body.as_str(), asked.header("authorization")),
        ("grant_type=refresh_token&refresh_token=refresh-0", "Basic YXBwOmNsaWVudC1zZWNyZXQ=")
    );
    assert_eq!(desk.api.seen().iter().filter(|seen| seen.header("authorization") == "Bearer access-1").count(), 10);
    assert!(calls.iter().all(|called| called.body == "Bearer [REDACTED:secret] [REDACTED:secret] [REDACTED:secret]"));
    assert!(matches!(&desk.in_vault().await?[..], [only] if only.contains("refresh-1") && !only.contains("refresh-0")));
    Ok(())
}

#[tokio::test]
async fn client_credentials_give_a_token_that_is_kept_until_the_api_rejects_it() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Api::issuer(desk.fleet).await?;
    let client =
        bpb::OAuth { scopes: vec!["stock:read".into(), "x".into()], secret_in_body: true, ..oauth_client(&issuer) };
    let credential = desk.remember(secret(Kind::Oauth(client))).await?;
    for _ in 0..2 {
        desk.call_with(&credential, "getItem", ITEM).await?;
    }
    let form = "grant_type=client_credentials&scope=stock%3Aread%20x&client_id=app&client_secret=client-secret";
    assert!(matches!(&issuer.seen()[..], [only] if only.body == form));

    desk.api.answer(|seen| {
        if seen.header("authorization") == "Bearer access-1" { StatusCode::UNAUTHORIZED } else { StatusCode::OK }
    });
    let mut statuses = Vec::new();
    for _ in 0..2 {
        statuses.push(desk.call_with(&credential, "createItem", NEW_ITEM).await?.status);
    }
    assert_eq!((statuses, issuer.last().body, desk.api.seen().len()), (vec![401, 200], form.into(), 4));
    Ok(())
}

#[tokio::test]
async fn an_issuers_refusal_asks_for_the_secret_again_and_its_outage_does_not() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Api::issuer(desk.fleet).await?;
    let credential = desk.remember(secret(Kind::Oauth(oauth_client(&issuer)))).await?;
    for (status, reason) in
        [(StatusCode::BAD_REQUEST, Reason::CredentialNeeded), (StatusCode::BAD_GATEWAY, Reason::DestinationUnreachable)]
    {
        issuer.answer(move |_| {
            (status, json!({ "error": "client-secret", "error_description": "client-secret" }).to_string())
        });
        let refusal = desk.call_with(&credential, "createItem", NEW_ITEM).await.refusal();
        assert_eq!(refusal.reason(), Some(reason));
        assert!(!format!("{refusal:?}").contains("client-secret"));
    }
    assert!(desk.api.seen().is_empty());
    Ok(())
}

/// Verifies a request's DPoP proof, and returns its key and its claims.
fn proof(seen: &Seen) -> (Value, Value) {
    let (signed, signature) = seen.header("dpop").rsplit_once('.').unwrap();
    let part = |index| {
        serde_json::from_slice::<Value>(&BASE64.decode(signed.split('.').nth(index).unwrap()).unwrap()).unwrap()
    };
    let header = part(0);
    let claims = part(1);
    assert!(header["typ"] == "dpop+jwt" && header["alg"] == "ES256" && header["jwk"]["d"].is_null());
    let [x, y] = ["x", "y"].map(|name| BASE64.decode(header["jwk"][name].as_str().unwrap()).unwrap());
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, [vec![4], x, y].concat());
    key.verify(signed.as_bytes(), &BASE64.decode(signature).unwrap()).unwrap();
    (header["jwk"].clone(), claims)
}

#[tokio::test]
async fn dpop_proves_each_request_with_one_key_and_answers_a_nonce_without_repeating_a_write() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Api::start(desk.fleet).await?;
    issuer.answer(|seen| match proof(seen).1["nonce"].as_str() {
        Some("issuers") => json!({ "access_token": "bound-token", "token_type": "DPoP" }).to_string().into_response(),
        _ => (StatusCode::BAD_REQUEST, [("dpop-nonce", "issuers")], r#"{"error": "use_dpop_nonce"}"#).into_response(),
    });
    let nonce = Arc::new(AtomicUsize::new(1));
    let wanted = nonce.clone();
    desk.api.answer(move |seen| match wanted.load(SeqCst).to_string() {
        nonce if proof(seen).1["nonce"] == nonce => StatusCode::OK.into_response(),
        nonce => (
            StatusCode::UNAUTHORIZED,
            [("dpop-nonce", &*nonce), ("www-authenticate", r#"DPoP error="use_dpop_nonce""#)],
        )
            .into_response(),
    });
    let credential = desk.remember(secret(Kind::Oauth(bpb::OAuth { dpop: true, ..oauth_client(&issuer) }))).await?;

    assert_eq!(desk.call_with(&credential, "getItem", r#"{"id": "7", "tags": ["a"]}"#).await?.status, 200);

    let (issuers_key, asked) = proof(&issuer.last());
    let (key, claims) = proof(&desk.api.last());
    assert_eq!((key, desk.api.last().header("authorization")), (issuers_key, "DPoP bound-token"));
    assert_eq!(
        (&asked["htm"], &asked["htu"], &asked["ath"]),
        (&json!("POST"), &json!(format!("{}/token", issuer.url)), &Value::Null)
    );
    assert_eq!((&claims["htm"], &claims["htu"]), (&json!("GET"), &json!(format!("{}/api/items/7", desk.api.url))));
    assert_eq!(claims["ath"], BASE64.encode(digest(&SHA256, b"bound-token")));
    assert_ne!(claims["jti"], proof(&desk.api.seen()[0]).1["jti"]);

    nonce.store(2, SeqCst);
    let refused = desk.call_with(&credential, "createItem", NEW_ITEM).await?;
    assert_eq!((refused.receipt.status(), desk.api.seen().len()), (CallStatus::Failed, 3));
    assert_eq!(desk.call_with(&credential, "createItem", NEW_ITEM).await?.status, 200);
    Ok(())
}

#[tokio::test]
async fn a_token_that_is_not_bound_is_not_used_when_dpop_was_asked_for() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Api::issuer(desk.fleet).await?;
    let client = secret(Kind::Oauth(bpb::OAuth { dpop: true, ..oauth_client(&issuer) }));

    assert_eq!(desk.call_once(client, "getItem", ITEM).await.reason(), Reason::CredentialNeeded);

    assert_eq!((issuer.seen().len(), desk.api.seen().len()), (1, 0));
    Ok(())
}

fn members_client(issuer: &Api) -> bpb::Secret {
    secret(Kind::Oauth(bpb::OAuth { refresh_token: Some("refresh-0".into()), ..oauth_client(issuer) }))
}

#[tokio::test]
async fn a_grant_that_was_revoked_is_asked_for_once_and_then_must_be_entered_again() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Api::issuer(desk.fleet).await?;
    let credential = desk.remember(members_client(&issuer)).await?;
    desk.call_with(&credential, "getItem", ITEM).await?;
    desk.api.answer(|_| StatusCode::UNAUTHORIZED);
    issuer.answer(|_| (StatusCode::BAD_REQUEST, r#"{"error": "invalid_grant"}"#));

    for member in [desk.owner.clone(), desk.owner_elsewhere().await?, desk.owner.clone()] {
        assert_eq!(
            call(&member, desk.request("getItem", using(&credential)), ITEM).await.reason(),
            Reason::CredentialNeeded
        );
    }

    assert_eq!((issuer.seen().len(), desk.api.seen().len()), (2, 2));
    desk.api.answer(|_| "done");
    desk.owner.replace_credential(&credential.id, bearer("a token")).await?;
    assert_eq!(desk.call_with(&credential, "getItem", ITEM).await?.status, 200);
    Ok(())
}

#[tokio::test]
async fn replacing_only_the_clients_secret_keeps_the_members_grant() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Api::issuer(desk.fleet).await?;
    let credential = desk.remember(members_client(&issuer)).await?;
    desk.call_with(&credential, "getItem", ITEM).await?;
    let rotated =
        bpb::OAuth { client_secret: Some("new-secret".into()), secret_in_body: true, ..oauth_client(&issuer) };

    let other = secret(Kind::Oauth(bpb::OAuth { client_id: "other".into(), ..rotated.clone() }));
    assert_eq!(desk.owner.replace_credential(&credential.id, other).await.reason(), Reason::FieldInvalid);
    desk.owner.replace_credential(&credential.id, secret(Kind::Oauth(rotated))).await?;

    desk.call_with(&credential, "getItem", ITEM).await?;
    assert_eq!(
        issuer.last().body,
        "grant_type=refresh_token&refresh_token=refresh-1&client_id=app&client_secret=new-secret"
    );
    Ok(())
}

#[tokio::test]
async fn only_the_issuers_own_refusal_asks_for_the_secret_again() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Api::start(desk.fleet).await?;
    let answers = [
        (403, "<html>Blocked</html>", Reason::DestinationUnreachable),
        (403, r#"{"error": "blocked by policy"}"#, Reason::DestinationUnreachable),
        (200, r#"{"ok": false, "error": "internal_error"}"#, Reason::DestinationUnreachable),
        (400, r#"{"error": "temporarily_unavailable"}"#, Reason::DestinationUnreachable),
        (403, r#"{"error": "invalid_grant"}"#, Reason::CredentialNeeded),
        (200, r#"{"ok": false, "error": "invalid_refresh_token"}"#, Reason::CredentialNeeded),
        (200, "error=bad_refresh_token", Reason::CredentialNeeded),
    ];
    for (status, body, reason) in answers {
        issuer.answer(move |_| (StatusCode::from_u16(status).unwrap(), body));
        assert_eq!(desk.call_once(members_client(&issuer), "getItem", ITEM).await.reason(), reason, "{body}");
    }
    Ok(())
}

#[tokio::test]
async fn a_token_in_a_form_is_read_and_one_that_expires_in_zero_seconds_is_kept() -> Result<()> {
    let desk = Desk::shared().await?;
    let issuer = Api::start(desk.fleet).await?;
    issuer.answer(|_| "access_token=a%2Btoken&expires_in=0&token_type=bearer");
    let credential = desk.remember(members_client(&issuer)).await?;

    for _ in 0..3 {
        desk.call_with(&credential, "getItem", ITEM).await?;
    }

    assert_eq!((issuer.seen().len(), desk.api.last().header("authorization")), (1, "Bearer a+token"));
    Ok(())
}
