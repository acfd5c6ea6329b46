//! What the broker adds to an outside call, in journal appends; how promptly it passes a stream on; and how long a
//! large document takes to load.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use custody_openapi::Document;
use custody_tests::{
    Chats, Fleet,
    api::{
        Api, chunked,
        issuer::Issuer,
        mcp::{self, McpServer},
    },
    desk::{self, Desk, ITEM, NEW_ITEM, bearer, bpb},
    entry, run,
};
use futures::{TryStreamExt, channel::mpsc};
use serde_json::{Map, Value, json};

use crate::report::{Targets, heading, median, milliseconds};

const ROUNDS: usize = 500;
const WARM_UP: usize = 50;
const EVENTS: usize = 200;
const TOKEN: &str = "a-token-of-the-usual-length-0123456789abcdef";

pub async fn run() -> Result<()> {
    let fleet = Fleet::with(|options| options.vault = true).await?;
    let desk = Desk::new(&fleet).await?;
    let ca = reqwest::Certificate::from_pem(&std::fs::read(fleet.config("gateway").ca)?)?;
    let direct = reqwest::Client::builder().no_proxy().tls_certs_only([ca]).build()?;
    let mut targets = Targets::default();
    calls(&desk, &direct, &mut targets).await?;
    tool_calls(&desk, &direct, &mut targets).await?;
    stream(&desk, &direct).await?;
    load(&mut targets)?;
    targets.check()
}

/// Measures calls to an OpenAPI source with a remembered token.
async fn calls(desk: &Desk<'_>, direct: &reqwest::Client, targets: &mut Targets) -> Result<()> {
    desk.api.answer(|_| "a reply ".repeat(128));
    let credential = desk.remember(bearer(TOKEN)).await?;
    let url = &desk.api.url;
    let case = |name: &str, arguments, direct: reqwest::RequestBuilder| Case {
        operation: desk.operations[name].clone(),
        reserve: desk.request(name, desk::using(&credential)),
        arguments,
        direct: direct.bearer_auth(TOKEN),
    };
    let read = case("getItem", ITEM, direct.get(format!("{url}/api/items/7")));
    let write = case("createItem", NEW_ITEM, direct.post(format!("{url}/api/items")).body(NEW_ITEM));
    compare(desk, "Reserve and invoke", &credential, [read, write], targets, 6.0).await
}

/// Measures calls to an MCP server with a connection, which the calls do not name.
async fn tool_calls(desk: &Desk<'_>, direct: &reqwest::Client, targets: &mut Targets) -> Result<()> {
    let issuer = Issuer::start(desk.fleet).await?;
    let server = McpServer::start(desk.fleet, Some(&issuer)).await?;
    server.on_call(|request, _| mcp::as_events(&[mcp::result(request, mcp::text(&"a reply ".repeat(128)))]));
    let admin = desk.tenant.admin();
    let source = admin.register_source(server.source()).await?;
    issuer.connect(&admin, &source.id).await?;
    admin.refresh_source(&source.id).await?;
    let tools: Vec<_> = admin.list_operations(&source.id).try_collect().await?;
    admin.approve_operations_as(&source.id, &tools[..1], run::Read).await?;
    admin.approve_operations(&source.id, &tools[1..]).await?;
    issuer.grants().overrides = json!({ "access_token": TOKEN, "refresh_token": TOKEN.replace("token", "renew") });
    let connection = issuer.connect(&desk.owner, &source.id).await?;

    let tools: Vec<_> = admin.list_operations(&source.id).try_collect().await?;
    let cases = [(&tools[0], r#"{"query": "bolts"}"#), (&tools[1], r#"{"note": "bolts"}"#)].map(|(tool, arguments)| {
        let params = format!(r#"{{"name": "{}", "arguments": {arguments}}}"#, tool.name);
        let body = format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}"#);
        let direct = direct.post(&source.mcp_url).bearer_auth(TOKEN).body(body);
        Case { operation: tool.clone(), reserve: desk::request(tool, None), arguments, direct }
    });
    compare(desk, "An MCP tool's call", &connection, cases, targets, 4.0).await
}

/// One call, as the broker is asked for it and as a client would make it itself.
struct Case {
    operation: bpb::Operation,
    reserve: bpb::ReserveCallRequest,
    arguments: &'static str,
    direct: reqwest::RequestBuilder,
}

/// Prints what the broker adds to each case for a member and for a worker, in that caller's appends.
async fn compare(
    desk: &Desk<'_>,
    title: &str,
    credential: &bpb::Credential,
    cases: [Case; 2],
    targets: &mut Targets,
    most: f64,
) -> Result<()> {
    let chat = desk.owner.chat(&[]).await?;
    let allowances = cases.each_ref().map(|case| custody_tests::pb::Allowance {
        credential_id: credential.id.clone(),
        ..run::allow(run::Kind::Operation, &case.operation.id, &[case.operation.effect()])
    });
    let turn = desk.owner.start_turn(run::turn(&chat, &allowances)).await?;
    let claim = desk.fleet.client("worker")?.worker().claim_run(&desk.tenant.name, &turn.id, run::LEASE).await?;

    let columns = ["append", "direct", "brokered", "appends", "at most"];
    heading(&format!("{title}, median ms of {ROUNDS}, and the appends that are added"), &columns);
    for (who, caller) in [("member", &desk.owner), ("worker", claim.member())] {
        for case in &cases {
            let mut rounds = Vec::new();
            for _ in 0..WARM_UP + ROUNDS {
                let request = case.direct.try_clone().context("its body is not a stream")?;
                let brokered = async {
                    let called = desk::call(caller, case.reserve.clone(), case.arguments).await?;
                    ensure!(called.receipt.status() == bpb::CallStatus::Succeeded);
                    Ok(())
                };
                rounds.push([
                    milliseconds(caller.append(&chat, [entry::message(&"word ".repeat(40))])).await?,
                    milliseconds(async { request.send().await?.error_for_status()?.bytes().await }).await?,
                    milliseconds(brokered).await?,
                ]);
            }
            let medians @ [append, plain, brokered] =
                [0, 1, 2].map(|side| median(rounds[WARM_UP..].iter().map(|round| round[side])));
            let what = case.operation.effect().word();
            targets.print(&format!("{who}'s {what}"), &medians, (brokered - plain) / append, most);
        }
    }
    Ok(())
}

/// Measures a streamed reply. Each event is sent only when the last has arrived, so a buffered reply would never end.
async fn stream(desk: &Desk<'_>, direct: &reqwest::Client) -> Result<()> {
    let binding =
        desk.tenant.operator.put_binding(&desk.tenant.name, desk.api.binding("model"), Some(bearer(TOKEN))).await?;
    let event = || format!("data: {{\"delta\":\"{}\\n\"}}\n\n", "word ".repeat(20)).into_bytes();
    let mut plain = Vec::new();
    let mut brokered = Vec::new();

    let to_plain = next_reply(&desk.api);
    let mut response = direct.post(format!("{}/v1", desk.api.url)).send().await?;
    let request = bpb::CallBindingRequest { binding_id: binding.id, path: "/v1".into(), ..Default::default() };
    let to_broker = next_reply(&desk.api);
    let mut reply = desk.owner.call_binding(request).await?;
    let events = async {
        for _ in 0..EVENTS {
            to_plain.unbounded_send(event())?;
            plain.push(milliseconds(response.chunk()).await?);
            to_broker.unbounded_send(event())?;
            brokered.push(milliseconds(reply.body.try_next()).await?);
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(Duration::from_secs(60), events).await.context("an event was held back")??;

    heading(&format!("One event of a streamed reply, median ms of {EVENTS}"), &["direct", "brokered", "ratio"]);
    let [plain, brokered] = [plain, brokered].map(|times| median(times.into_iter()));
    println!("{:<28}{plain:>10.2}{brokered:>10.2}{:>10.2}", "from sent to received", brokered / plain);
    Ok(())
}

fn next_reply(api: &Api) -> mpsc::UnboundedSender<Vec<u8>> {
    let (sender, receiver) = mpsc::unbounded();
    let receiver = Mutex::new(Some(receiver));
    api.answer(move |_| chunked(receiver.lock().unwrap().take().expect("it is asked for once")));
    sender
}

/// Measures loading Discord's OpenAPI document, with its paths and components repeated under new names until it has 4
/// MB.
fn load(targets: &mut Targets) -> Result<()> {
    let path = std::path::Path::new(&std::env::var_os("CUSTODY_DATA").context("set CUSTODY_DATA")?)
        .join("openapi/discord.json");
    let original = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut whole = original.parse::<Value>()?;
    let mut text = String::new();
    for copy in 1.. {
        text = whole.to_string();
        if text.len() >= 4_000_000 {
            break;
        }
        let renamed =
            original.replace("#/components/schemas/", &format!("#/components/schemas/c{copy}")).parse::<Value>()?;
        for (place, prefix) in [("/paths", format!("/c{copy}")), ("/components/schemas", format!("c{copy}"))] {
            let entries = renamed.pointer(place).and_then(Value::as_object).into_iter().flat_map(Map::iter);
            let into =
                whole.pointer_mut(place).and_then(Value::as_object_mut).context("it is not Discord's document")?;
            into.extend(entries.map(|(name, entry)| (format!("{prefix}{name}"), entry.clone())));
        }
    }
    let mut loads = Vec::new();
    let mut parses = Vec::new();
    let mut offered = 0;
    for _ in 0..5 {
        let started = Instant::now();
        offered = Document::parse(text.as_bytes())?.operations().len();
        loads.push(started.elapsed().as_secs_f64());
        let started = Instant::now();
        ensure!(text.parse::<Value>()?.is_object());
        parses.push(started.elapsed().as_secs_f64());
    }
    heading(
        &format!("A document of {} bytes with {offered} offered operations, median s of 5", text.len()),
        &["as JSON", "loaded", "at most"],
    );
    targets.print("load", &[median(parses.into_iter())], median(loads.into_iter()), 1.0);
    Ok(())
}
