use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use custody_tests::{api::*, desk::*, tree::holders, *};

const CANARY: &str = "xylocanary-secret";

#[tokio::test]
async fn no_secret_reaches_a_store_a_file_a_log_a_span_or_an_error() -> Result<()> {
    let collector = Collector::start()?;
    let fleet = Fleet::with(|options| (options.vault, options.overrides) = (true, collector.overrides())).await?;
    let desk = Desk::new(&fleet).await?;
    let issuer = Api::start(&fleet).await?;
    let echo =
        |seen: &Seen| ([("x-echo", seen.target.clone())], format!("{seen:?} {}", BASE64_STANDARD.encode(CANARY)));
    desk.api.answer(echo);
    issuer.answer(move |seen| (StatusCode::BAD_REQUEST, echo(seen)));
    let key = || api_key(CANARY, bpb::KeyPlace::Query, "key");
    let client = bpb::OAuth { refresh_token: Some(CANARY.into()), ..oauth_client(&issuer) };
    let binding_id =
        desk.tenant.operator.put_binding(&desk.tenant.name, desk.api.binding("model"), Some(key())).await?.id;
    let remembered = desk.remember(key()).await?;
    let waiting = desk.enter("getItem", bearer(CANARY)).await?;
    let request = bpb::CallBindingRequest { binding_id, path: "/v1".into(), ..Default::default() };

    let mut said = format!(
        "{:?} {:?} {:?} {}",
        desk.call_with(&remembered, "getItem", ITEM).await?,
        desk.call_once(key(), "createItem", NEW_ITEM).await?,
        desk.call_once(secret(Kind::Oauth(client)), "getItem", ITEM).await.refusal(),
        String::from_utf8(desk.owner.call_binding(request.clone()).await?.bytes().await?)?,
    );
    assert!(desk.api.seen().iter().chain(&issuer.seen()).all(|seen| format!("{seen:?}").contains(CANARY)));
    // The mock drops the connection, and then stops listening.
    desk.api.answer(|_| -> &str { std::panic::resume_unwind(Box::new(())) });
    said += &format!("{:?}", desk.call_with(&remembered, "createItem", NEW_ITEM).await.refusal());
    let Desk { owner, api, .. } = desk;
    drop(api);
    said += &format!("{:?}", owner.call_binding(request).await.refusal());

    collector
        .receives(&["CallService/InvokeCall", "custody.broker.unknown_outcomes", "BindingService/CallBinding"])
        .await?;
    fleet.sql("CHECKPOINT").await?;
    let keys = fleet.valkey_cli().args(["--scan", "--pattern", "custody:*"]).output()?;
    assert!(keys.status.success() && keys.stdout.trim_ascii().is_empty(), "Valkey should hold nothing");
    let forms = [
        CANARY.into(),
        hex::encode(CANARY.as_bytes()),
        BASE64_STANDARD.encode(&CANARY[..15]),
        waiting.token.unwrap().value,
    ];
    for text in [said, collector.text()] {
        assert!(!forms.iter().any(|form| text.contains(form)), "{text}");
    }
    // The folder has PostgreSQL's files and its log of changes, the object store, and every process's log.
    assert!(!holders(&fleet.dir().join("postgres"), &["/openapi.json".into()]).is_empty());
    assert_eq!(holders(fleet.dir(), &forms), [""; 0]);

    let about = |file| fs::read_to_string(format!("/proc/{}/{file}", fleet.pid(BROKER).unwrap()));
    let says = |text: String, words: &str| text.lines().any(|line| line.split_whitespace().eq(words.split(' ')));
    assert!(says(about("limits")?, "Max core file size 0 0 bytes") && !says(about("status")?, "VmLck: 0 kB"));
    assert!(fs::read_to_string(fleet.log_path(BROKER))?.contains(r#""dumpable":false"#));
    Ok(())
}
