//! Tenants take turns in the index's queues.

use custody_tests::{library::*, run::Kind, *};
use futures::future::try_join_all;

#[tokio::test]
async fn a_tenants_upload_is_not_indexed_behind_anothers_backlog() -> Result<()> {
    let fleet = Fleet::own().await?;
    // One backlog is before the quiet tenant in the order of ids, and one after.
    let tenants = [fleet.new_tenant().await?, fleet.new_tenant().await?, fleet.new_tenant().await?];
    let [first, quiet, last] = tenants.each_ref().map(Tenant::admin);
    fleet.stop(RETRIEVAL).await?;
    for member in [[&first; 20], [&last; 20]].concat().into_iter().chain([&quiet]) {
        member.upload_item(header(Kind::Document, "note.txt"), &b"words"[..]).await?;
    }
    fleet
        .sql(
            "CREATE TABLE public.seen (place serial, tenant uuid);
             CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
             AS 'BEGIN INSERT INTO public.seen (tenant) VALUES (NEW.tenant_id); RETURN NULL; END';
             CREATE TRIGGER note AFTER UPDATE ON journal.outbox FOR EACH ROW WHEN (NEW.consumer = 'documents') EXECUTE FUNCTION public.note()",
        )
        .await?;

    fleet.start(RETRIEVAL).await?;

    try_join_all(tenants.iter().map(Tenant::indexed)).await?;
    let claims = fleet.select("SELECT tenant FROM public.seen ORDER BY place").await?;
    // Two parsers can each take the same tenant's turn.
    assert!(claims.len() >= 41 && claims[..6].contains(&tenants[1].id), "{claims:?}");
    Ok(())
}

#[tokio::test]
async fn a_tenant_with_more_conversations_in_hand_than_the_indexer_has_room_for_holds_up_no_other() -> Result<()> {
    let fleet = Fleet::own().await?;
    let busy = fleet.new_tenant().await?;
    let quiet = fleet.new_tenant().await?.admin();
    let trap = format!(
        "CREATE FUNCTION public.wait() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NULL; END';
         CREATE TRIGGER wait AFTER INSERT ON retrieval.passages FOR EACH ROW WHEN (NEW.tenant_id = '{}') EXECUTE FUNCTION public.wait()",
        busy.id
    );
    fleet.sql(&trap).await?;
    let mut hold = fleet.hold("SELECT pg_advisory_xact_lock(7)").await?;
    let member = busy.admin();
    for _ in 0..50 {
        member.chat(&["one of many"]).await?;
    }
    hold.blocks(3).await?;

    quiet.searchable(&quiet.chat(&["served meanwhile"]).await?).await?;

    assert_eq!(busy.operator.get_index_status(&busy.name).await?.passage_count, 0);
    hold.commit().await?;
    busy.indexed().await?;
    assert_eq!(busy.operator.get_index_status(&busy.name).await?.passage_count, 50);
    Ok(())
}
