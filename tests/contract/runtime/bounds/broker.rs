use custody_tests::{
    api::StatusCode,
    desk::{Desk, Kind, api_key, bearer, bpb, oauth_client, secret},
    *,
};

use super::{Bound, try_each};
use crate::runtime::limits::sized;

const BOUNDS: &[Bound] = &[
    ("a secret", 32 << 10, (32 << 10) + 1, "secret must be at most 32 KiB"),
    ("a token", 4, 3, "4 bytes to 8 KiB"),
    ("a key", 8192, 8193, "4 bytes to 8 KiB"),
    ("a key", 4, 3, "4 bytes to 8 KiB"),
    ("a credential's destinations", 16, 17, "destinations must have from 1 to 16"),
    ("a credential's destinations", 1, 0, "destinations must have from 1 to 16"),
    ("a credential's operations", 10_000, 10_001, "operation_ids must have at most 10000"),
    ("a credential's operations", 1, 0, "at least one unless `source_id` is set"),
    ("further keys", 4, 5, "further_keys must be at most 4"),
    ("an application's scopes", 100, 101, "scopes must be at most 100"),
    ("an application's parameters", 16, 17, "parameters must be at most 16"),
    ("a query", 8192, 8193, "limits.query_bytes"),
    ("a document", 32 << 20, (32 << 20) + 1, "over 33554432 bytes"),
    ("a document's levels", 100, 101, "more than 100 levels"),
    ("a document's redirects", 5, 6, "more than 5 times"),
];

#[tokio::test]
async fn the_broker_takes_each_bound_and_refuses_the_next_value() {
    try_each(BOUNDS, reach).await;
}

/// Makes the call that uses `value` of the named bound, in a new tenant.
async fn reach(name: &str, value: i64) -> Result<()> {
    let desk = Desk::shared().await?;
    let size = value as usize;
    let other = api::Api::start(desk.fleet).await?;
    let admin = desk.tenant.admin();
    let text = || "x".repeat(size);
    let document = api::document().to_string();
    let credential = bpb::Credential {
        destinations: vec![desk.api.url.clone()],
        operation_ids: vec![desk.operations["getItem"].id.clone()],
        ..Default::default()
    };
    match name {
        "a secret" => {
            let client = sized(size, |audience| secret(Kind::Oauth(bpb::OAuth { audience, ..oauth_client(&other) })));
            desk.remember(client).await?;
        }
        "a token" => _ = desk.remember(bearer(&text())).await?,
        "a key" => _ = desk.remember(api_key(&text(), bpb::KeyPlace::Query, "key")).await?,
        "a credential's destinations" => {
            // They are stored, and never called.
            let destinations = (0..size).map(|at| format!("https://api{at}.test")).collect();
            desk.owner.remember_credential(bpb::Credential { destinations, ..credential }, bearer("a token")).await?;
        }
        "a credential's operations" => {
            let operation_ids = (0..size).map(|_| run::new_id()).collect();
            desk.owner.remember_credential(bpb::Credential { operation_ids, ..credential }, bearer("a token")).await?;
        }
        "further keys" => {
            let place = bpb::KeyPlace::Query.into();
            let key = |at| bpb::ApiKey { key: Some("a key".into()), place, name: format!("key{at}") };
            desk.remember(bpb::Secret { further_keys: (0..size).map(key).collect(), ..bearer("a token") }).await?;
        }
        "an application's scopes" | "an application's parameters" => {
            let issuer = api::issuer::Issuer::start(desk.fleet).await?;
            let mut application = issuer.application(&desk.api.url);
            let words = (0..size).map(|at| format!("word{at}"));
            if name.ends_with("scopes") {
                application.scopes = words.collect();
            } else {
                application.authorization_parameters = words.map(|word| (word, "yes".into())).collect();
            }
            admin.applications().register(application, None).await?;
        }
        "a query" => {
            desk.owner.search_operations(bpb::SearchOperationsRequest { query: text(), ..Default::default() }).await?;
        }
        "a document" => {
            other.publish(format!("{document}{}", " ".repeat(size - document.len())));
            admin.register_source(other.source()).await?;
        }
        "a document's levels" => {
            // The document's own object is the first level.
            let nested = "[".repeat(size - 1) + &"]".repeat(size - 1);
            other.publish(format!("{{\"x-nested\":{nested},{}", &document[1..]));
            admin.register_source(other.source()).await?;
        }
        "a document's redirects" => {
            other.answer(|seen| {
                let left: usize = seen.target[1..].parse().unwrap();
                let next = if left == 1 { "/openapi.json".to_owned() } else { format!("/{}", left - 1) };
                (StatusCode::TEMPORARY_REDIRECT, [("location", next)])
            });
            let document_url = format!("{}/{size}", other.url);
            admin.register_source(bpb::Source { document_url, ..Default::default() }).await?;
        }
        _ => unreachable!("{name}"),
    }
    Ok(())
}
