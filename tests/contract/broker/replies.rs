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
    let (echo, clean) = (format!("<{}>", forms.join(", ")), format!("<{}>", [MARKER; 4].join(", ")));
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(echo.as_bytes())?;

    for (coding, body) in
        [("identity", echo.clone().into_bytes()), ("GZIP", gzip(echo.as_bytes())), ("deflate", zlib.finish()?)]
    {
        for size in [1, 1000] {
            let (echo, body) = (echo.clone(), body.clone());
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
async fn a_streamed_reply_flows_as_it_arrives_and_holds_back_only_what_could_be_the_secret() -> Result<()> {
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
        [("data: one\n\n", "data: one\n\n"), ("data: xylo-", "data: "), ("secret\n\n", "[REDACTED:secret]\n\n")]
    {
        sender.unbounded_send(sent.into())?;
        assert_eq!(reply.body.try_next().await?.as_deref(), Some(passed.as_bytes()));
    }
    drop(reply);
    eventually("the provider's connection closes", async || Ok(sender.is_closed().then_some(()))).await
}
