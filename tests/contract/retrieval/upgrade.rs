use custody_proto::retrieval::v1::{SearchMode, SearchRequest};
use custody_tests::{entry::*, library::Shelves, memory::*, *};

/// Takes retrieval's schema back to before its index had segments. The terms and vectors of that time are left out,
/// since the migration only drops them.
const AS_RELEASED: &str = "
    SET search_path = retrieval; SET ROLE custody_retrieval_owner;
    DROP TABLE segments, replicas; DROP FUNCTION as_ranges, new_generation;
    DELETE FROM erasure_rules WHERE relation = 'segments';
    CREATE TABLE postings (); CREATE TABLE vectors ();
    ALTER TABLE passages ADD terms text[], ADD length integer;
    ALTER TABLE scopes ADD total_length bigint, DROP generation, DROP embedded_parts, DROP unpacked_sequence, DROP lost_vectors;
    RESET ROLE; DELETE FROM _migrations WHERE version = 8";

#[tokio::test]
async fn an_index_from_before_segments_is_made_again_in_the_background_and_search_says_so_meanwhile() -> Result<()> {
    let fleet = Fleet::with(|options| options.model = true).await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat =
        owner.chat(&["My puppy needs a vet.", "The ferry is late.", &"Many long words follow. ".repeat(90)]).await?;
    owner.document("plan.txt", "The ferry leaves at noon.").await?;
    owner.own_memories().add(["Prefers the ferry."]).await?;
    tenant.indexed().await?;
    let before = fleet.packed("true").await?;
    let search = async |query: &str, mode: SearchMode| {
        let found =
            owner.search(SearchRequest { query: query.into(), mode: mode.into(), ..Default::default() }).await?;
        Result::<_>::Ok((found.index_rebuilding, found.hits.len()))
    };

    fleet.stop(RETRIEVAL).await?;
    fleet.sql(AS_RELEASED).await?;
    fleet.sql("ALTER TABLE retrieval.outbox ALTER available_at SET DEFAULT now() + interval '1h'").await?;
    fleet.migrate_and_start(&[RETRIEVAL]).await?;
    let no_vectors = fleet.hold_segments("vectors").await?;

    assert_eq!(search("ferry", SearchMode::Keyword).await?, (true, 0));
    assert!(owner.own_memories().search(ask("ferry", SearchMode::Keyword)).await?.index_rebuilding);
    assert_eq!(tenant.operator.get_index_status(&tenant.name).await?.pending_change_count, 3);
    fleet.sql("UPDATE retrieval.outbox SET available_at = now()").await?;
    eventually("the words are packed", async || {
        Ok((search("ferry", SearchMode::Keyword).await? == (false, 2)).then_some(()))
    })
    .await?;
    assert_eq!(search("sick dog", SearchMode::Hybrid).await?, (true, 0));
    no_vectors.commit().await?;
    tenant.indexed().await?;

    assert_eq!(search("sick dog", SearchMode::Hybrid).await?, (false, 4));
    assert_eq!(fleet.packed("true").await?, before);
    owner.append(&chat, [retraction(2), message("Another ferry.")]).await?;
    owner.searchable(&chat).await?;
    assert_eq!(search("ferry", SearchMode::Keyword).await?, (false, 2));
    Ok(())
}
