use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use custody_tests::{api::*, desk::*, *};
use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};
use futures::{StreamExt, TryStreamExt, channel::mpsc, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

const SECRET: &str = r#"xy/lo+"se\cret=="#;
const MARKER: &str = "[REDACTED:secret]";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[tokio::test]
async fn no_form_of_an_echoed_secret_reaches_the_result() -> Result<()> {
    let desk = Desk::shared().await?;
    let credential = desk.remember(bearer(SECRET)).await?;
    let forms = [
        SECRET.to_owned(),
        BASE64_STANDARD.encode(SECRET).replace('=', ""),
        utf8_percent_encode(SECRET, NON_ALPHANUMERIC).to_string(),
        SECRET.replace('\\', r"\\").replace('"', "\\\"").replace('/', r"\/"),
    ];
    let echo = format!("<{}>", forms.join(", "));
    let clean = format!("<{}>", [MARKER; 4].join(", "));
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(echo.as_bytes())?;

    for (coding, body) in
        [("identity", echo.clone().into_bytes()), ("GZIP", gzip(echo.as_bytes())), ("deflate", zlib.finish()?)]
    {
        for size in [1, 1000] {
            let echo = echo.clone();
            let body = body.clone();
            desk.api.answer(move |_| {
                let chunks = stream::iter(Vec::from_iter(body.chunks(size).map(<[u8]>::to_vec)));
                (
                    [("x-echo", echo.clone()), ("content-encoding", coding.into()), ("set-cookie", "session=1".into())],
                    chunked(chunks),
                )
            });
            let called = desk.call_with(&credential, "getItem", ITEM).await?;
            assert_eq!((&called.body, &called.headers["x-echo"]), (&clean, &clean), "{coding}");
            assert!(!called.headers.contains_key("set-cookie") && !called.headers.contains_key("content-encoding"));
        }
    }

    desk.api.answer(|seen| format!("{} / kim:open sesame", seen.header("authorization")));
    let basic = secret(Kind::Basic(bpb::Basic { username: Some("kim".into()), password: Some("open sesame".into()) }));
    assert_eq!(desk.call_once(basic, "getItem", ITEM).await?.body, format!("Basic {MARKER} / {MARKER}"));
    Ok(())
}

#[tokio::test]
async fn a_secret_is_found_in_base64_of_the_form_that_it_was_sent_in_and_as_a_user_name() -> Result<()> {
    let desk = Desk::shared().await?;
    let basic = |username: &str, password: &str| {
        secret(Kind::Basic(bpb::Basic { username: Some(username.into()), password: Some(password.into()) }))
    };
    let key = secret(Kind::ApiKey(bpb::ApiKey { key: Some(SECRET.into()), ..Default::default() }));

    desk.api.answer(|seen| BASE64_STANDARD.encode(&seen.target));
    assert!(desk.call_once(key, "listPrices", "{}").await?.body.contains(MARKER));
    desk.api.answer(|seen| BASE64_STANDARD.encode(seen.header("authorization")));
    assert!(desk.call_once(basic("kim", "open sesame!"), "getItem", ITEM).await?.body.contains(MARKER));
    desk.api.answer(|_| "kim, tok_9f8e7d6c5b4a3928");
    let called = desk.call_once(basic("tok_9f8e7d6c5b4a3928", "api_token"), "getItem", ITEM).await?;
    assert_eq!(called.body, format!("kim, {MARKER}"));
    Ok(())
}

#[tokio::test]
async fn where_a_reply_is_cut_does_not_tell_a_right_guess_from_a_wrong_one() -> Result<()> {
    let desk = Desk::shared().await?;
    let credential = desk.remember(bearer("xylo-secret")).await?;
    for guess in ["xylo-s", "xylo-t"] {
        desk.api.answer(move |_| format!("No such thing: {guess}"));
        let reserved = desk.owner.reserve_call(desk.request("getItem", using(&credential))).await?;
        let pieces: Vec<_> = desk.owner.invoke_call(&reserved, ITEM).await?.reply.unwrap().body.try_collect().await?;
        assert_eq!(pieces, [format!("No such thing: {guess}").into_bytes()]);
    }
    Ok(())
}

#[tokio::test]
async fn a_reply_that_cannot_be_searched_or_is_too_large_is_not_passed_on() -> Result<()> {
    let fleet = Fleet::overriding(Service::CredentialBroker, "service.reply_bytes = 100_000").await?;
    let desk = Desk::new(&fleet).await?;
    let body =
        |coding: &'static str, body: Vec<u8>| desk.api.answer(move |_| ([("content-encoding", coding)], body.clone()));
    let outcome = async || desk.call_once(bearer(SECRET), "getItem", ITEM).await;

    body("identity", vec![b'a'; 100_000]);
    assert_eq!(outcome().await?.body.len(), 100_000);
    for (coding, bytes, reason) in [
        ("identity", vec![b'a'; 100_001], Reason::ReplyTooLarge),
        ("gzip", gzip(&vec![0; 1 << 20]).repeat(10), Reason::ReplyTooLarge),
        ("br", b"anything".to_vec(), Reason::ReplyBroken),
        ("gzip, gzip", gzip(&gzip(SECRET.as_bytes())), Reason::ReplyBroken),
        ("gzip", gzip(b"cut short")[..15].to_vec(), Reason::ReplyBroken),
    ] {
        body(coding, bytes);
        assert_eq!(outcome().await.reason(), reason, "{coding}");
    }
    desk.api.answer(|_| chunked(stream::repeat(vec![b'a'; 4096]).take(1000)));
    assert_eq!(outcome().await.reason(), Reason::ReplyTooLarge);
    Ok(())
}

#[tokio::test]
async fn a_streamed_reply_flows_as_it_arrives_event_by_event() -> Result<()> {
    let desk = Desk::shared().await?;
    let binding = desk
        .tenant
        .operator
        .put_binding(&desk.tenant.name, desk.api.binding("model"), Some(bearer("xylo-secret")))
        .await?;
    let (sender, receiver) = mpsc::unbounded::<Vec<u8>>();
    let receiver = std::sync::Mutex::new(Some(receiver));
    desk.api.answer(move |_| chunked(receiver.lock().unwrap().take().unwrap()));

    let request = bpb::CallBindingRequest { binding_id: binding.id, path: "/v1/chat".into(), ..Default::default() };
    let mut reply = desk.owner.call_binding(request).await?;

    // Each chunk is sent only once the last has come through.
    for (sent, passed) in
        [("data: one\n\ndata: xylo-", "data: one\n\n"), ("secret\n\n", "data: [REDACTED:secret]\n\n"), ("{}\n", "{}\n")]
    {
        sender.unbounded_send(sent.into())?;
        assert_eq!(reply.body.try_next().await?.as_deref(), Some(passed.as_bytes()));
    }
    drop(reply);
    eventually("the provider's connection closes", async || Ok(sender.is_closed().then_some(()))).await
}
