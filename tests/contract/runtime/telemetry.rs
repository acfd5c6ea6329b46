use custody_client::snapshot::{Parent, SaveOptions, Which};
use custody_proto::retrieval::v1::SearchRequest;
use custody_tests::{entry::*, *};
use tonic::Request;

use super::pocket;

const CANARY: &str = "xylocanary";

#[tokio::test]
async fn a_trace_crosses_services_and_no_content_reaches_a_log_span_or_metric() -> Result<()> {
    let collector = Collector::start()?;
    let fleet = Fleet::with(|options| options.overrides = collector.overrides()).await?;

    let owner = fleet.new_tenant().await?.member(CANARY);
    let chat = owner.create_conversation(CANARY).await?.id;
    owner.append(&chat, [message(CANARY), call(CANARY, CANARY)]).await?;
    owner.searchable(&chat).await?;
    let answer = owner.append_entries(append(&chat, [pocket::answer([pocket::text("noted")])])).await?.head;
    owner.rate_answer(&chat, answer, pb::Verdict::Bad, CANARY).await?;
    owner.write_state(pocket::write(&chat, [state::put(CANARY, CANARY)])).await?;
    owner.stream_answer(&chat, CANARY, futures::stream::iter([CANARY.to_owned()])).await?;
    library::Shelves::document(&owner, &format!("{CANARY}.pdf"), CANARY).await?;
    let document =
        library::Shelves::document(&owner, &format!("{CANARY}.md"), format!("# {CANARY}\n\n{CANARY}")).await?;
    owner.delete_item(&document.id).await?;
    owner.create_project(CANARY).await?;
    owner.set_preference(CANARY, Some(CANARY)).await?;
    let workspace = owner.workspace(&chat);
    let folder = tempfile::tempdir()?;
    let script = format!("echo {CANARY} > {CANARY}; tar -cP --transform s,^,../, {CANARY}");
    let archive = tree::shell(folder.path(), &script).await?;
    let options = SaveOptions::new(Parent::Latest);
    workspace.save(folder.path(), options.clone()).await?;
    let task = pb::Task { title: CANARY.into(), instructions: CANARY.into(), ..run::task(&chat) };
    let run_id = owner.run_task(&owner.create_task(task.clone()).await?.id).await?.run_id;
    let claim = owner.claim_run(&run_id, run::LEASE).await?;
    claim.complete(pb::CompleteRunRequest { notification_text: CANARY.into(), ..Default::default() }).await?;
    // The database's own message for this fault quotes the row.
    fleet.sql("ALTER TABLE journal.conversations ADD CHECK (title NOT LIKE '%!')").await?;
    for refusal in [
        owner.rename_conversation(&chat, &format!("{CANARY}!")).await.refusal(),
        owner.read(CANARY).await.refusal(),
        owner.create_task(pb::Task { schedule: run::cron(&format!("{CANARY} * * * *"), ""), ..task }).await.refusal(),
        fleet.client("worker")?.claim("local", CANARY)?.member().workspace(&chat).get().await.refusal(),
        workspace.read_file(Which::Latest, format!("{CANARY}/{CANARY}")).await.refusal(),
        refused(workspace.import_archive(&archive[..], Default::default(), options).await).refusal(),
        owner.append(&chat, [result(&CANARY.repeat(2), CANARY)]).await.refusal(),
    ] {
        assert!(!format!("{refusal} {refusal:?}").contains(CANARY));
    }
    let mut search = Request::new(SearchRequest { query: CANARY.into(), ..Default::default() });
    search.metadata_mut().insert("traceparent", format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8)).parse()?);
    search.metadata_mut().insert("tracestate", format!("note={CANARY}").parse()?);
    assert_eq!(owner.searches().search(search).await?.into_inner().hits.len(), 1);

    let span = |rpc: &str| {
        let spans = collector.spans();
        spans.iter().find(|span| span.trace_id == [0xab; 16] && span.name.ends_with(rpc)).cloned()
    };
    let (outer, inner) =
        eventually("both spans arrive", async || Ok(span("/Search").zip(span("/FilterReadable")))).await?;
    assert_eq!((outer.parent_span_id, inner.parent_span_id), (vec![0xcd; 8], outer.span_id));
    collector.receives(&["rpc.server.call.duration", "custody.index.passages_added", "custody.snapshot.saves"]).await?;
    assert!(!collector.text().contains(CANARY));

    let log = |process| std::fs::read_to_string(fleet.log_path(process));
    let logs = [log(JOURNAL)?, log(RETRIEVAL)?, log(SNAPSHOTS)?, log(AUDIT)?].concat();
    assert!(logs.contains(&"ab".repeat(16)) && logs.contains("SQLSTATE 23514"));
    assert!(!logs.contains(CANARY) && !log(Process::Postgres)?.contains(CANARY));
    assert!(logs.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()));
    Ok(())
}

#[tokio::test]
async fn a_collector_can_be_reached_over_mutual_tls() -> Result<()> {
    let fleet = Fleet::own().await?;
    let collector = Collector::with_mutual_tls(&fleet)?;
    let settings = format!("telemetry = {{ otlp_url = '{}', export_interval = '300ms' }}", collector.url());
    fleet.restart_with(Service::Journal, &settings).await?;

    fleet.new_tenant().await?.admin().get_self().await?;

    collector.receives(&["rpc.server.call.duration"]).await?;
    eventually("the span arrives", async || {
        Ok(collector.spans().into_iter().find(|span| span.name.ends_with("/GetSelf")))
    })
    .await?;
    Ok(())
}
