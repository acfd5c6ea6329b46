use std::fs;

use custody_tests::{memory::*, *};

/// Returns the hits for a query that shares no word with any memory, and whose vector lies at the angle 0.
async fn best(memories: &Memories) -> Result<Vec<String>> {
    Ok(memories.found(ask("zzz", SearchMode::Hybrid)).await?)
}

#[tokio::test]
async fn thirty_far_vectors_beside_fifty_thousand_near_ones_give_ten_exact_hits_also_after_mass_deletes() -> Result<()>
{
    let fleet = Fleet::own().await?;
    let project @ Project { tenant, memories: large, id, .. } = &Project::new(&fleet).await?;
    let provider = Provider::start(&fleet, tenant).await?;
    let small = project.another().await?;
    provider.serve(tenant, 0).await?;
    small.save_all((100..130).map(|angle| note(&format!("far {angle}"))).collect()).await?;
    large.add(["first 90"]).await?;
    tenant.indexed().await?;
    // Copies of that memory, each with a vector of its own. The graph is built at once, which is quicker.
    let graph = fleet.select("SELECT pg_get_indexdef('retrieval.vectors_384'::regclass)").await?.concat();
    let copies = |table: &str, changed: &str| {
        format!(
            "INSERT INTO retrieval.{table} SELECT copy.* FROM retrieval.{table} first, generate_series(2, 50001) n,
             jsonb_populate_record(first, jsonb_build_object('sequence', n, {changed})) copy WHERE first.scope_id = '{id}';"
        )
    };
    let near = "'graph', 384, 'embedding', l2_normalize((ARRAY[1, random(), random(), random(), random() + 0 * n] || array_fill(0::float8, '{379}'))::halfvec)::text";
    let fill = [
        copies("memories", "'id', gen_random_uuid(), 'text', n::text"),
        copies("passages", "'part', 0"),
        copies("vectors", near),
    ];
    let counted = format!(
        "UPDATE retrieval.scopes SET indexed_sequence = 50001, embedded_sequence = 50001, passage_count = 50001 WHERE id = '{id}'"
    );
    let setup = "SELECT setseed(0.5); SET maintenance_work_mem = '256MB'; SET max_parallel_maintenance_workers = 0; DROP INDEX retrieval.vectors_384";
    fleet.sql(&format!("{setup}; {} {counted}; {graph}; ANALYZE", fill.concat())).await?;
    let exact = format!(
        "SELECT sequence FROM retrieval.vectors WHERE scope_id = '{id}' ORDER BY (embedding::real[])[1] DESC, sequence DESC LIMIT 10"
    );
    let far = Vec::from_iter((100..110).map(|angle| format!("far {angle}")));
    let walks = "SELECT pg_stat_get_numscans('retrieval.vectors_384'::regclass)";

    assert_eq!((best(&small).await?, best(large).await?), (far.clone(), fleet.select(&exact).await?));
    eventually("the graph was used", async || {
        best(large).await?;
        Ok((fleet.select(walks).await? != ["0"]).then_some(()))
    })
    .await?;

    // The scope still counts as large, and its graph is all but dead rows.
    let tables = ["passages", "memories"]
        .map(|table| format!("DELETE FROM retrieval.{table} WHERE scope_id = '{id}' AND sequence > 31;"));
    fleet.sql(&format!("ALTER TABLE retrieval.vectors SET (autovacuum_enabled = off); {}", tables.concat())).await?;
    assert_eq!((best(&small).await?, best(large).await?), (far, fleet.select(&exact).await?));
    Ok(())
}

#[tokio::test]
async fn a_scope_that_grows_large_puts_its_later_vectors_in_the_graph_and_is_searched_whole() -> Result<()> {
    let fleet = Fleet::overriding(Service::Retrieval, "service.vectors.exact_passages = 100").await?;
    let Project { tenant, memories, .. } = Project::new(&fleet).await?;
    let provider = Provider::start(&fleet, &tenant).await?;
    provider.serve(&tenant, 0).await?;
    // The ten nearest are half early and half late, and far enough apart for half precision.
    for (first, count) in [(10, 100), (15, 200)] {
        let angle = |n: u32| if n < 5 { f64::from(first + 10 * n) } else { 70.0 + f64::from(n) / 2.0 };
        memories.save_all((0..count).map(|n| note(&format!("at {}", angle(n)))).collect()).await?;
        tenant.indexed().await?;
    }

    assert_eq!(
        fleet.select("SELECT count(*) FROM retrieval.vectors GROUP BY graph ORDER BY graph").await?,
        ["200", "100"]
    );
    assert_eq!(best(&memories).await?, Vec::from_iter((2..12).map(|step| format!("at {}", 5 * step))));
    Ok(())
}

#[tokio::test]
async fn a_model_that_is_added_or_changed_embeds_everything_again_by_itself() -> Result<()> {
    let fleet = Fleet::own().await?;
    let Project { tenant, memories, .. } = Project::new(&fleet).await?;
    memories.add(["Invoices are due on Friday.", "My puppy needs a vet."]).await?;
    eventually("the scope waits for a model", async || {
        Ok((fleet.select("SELECT model FROM retrieval.scopes").await? == ["none"]).then_some(()))
    })
    .await?;
    // The same network with a line end after its vocabulary is another model.
    let usual = custody_local_fleet::install_model(None).await?;
    let other = tempfile::tempdir()?;
    fs::copy(usual.join("model.onnx"), other.path().join("model.onnx"))?;
    fs::write(other.path().join("tokenizer.json"), fs::read_to_string(usual.join("tokenizer.json"))? + "\n")?;

    let mut models = Vec::new();
    for folder in [&*usual, other.path()] {
        fleet.run(&["up", "--model", &folder.to_string_lossy()]).await?;
        assert_eq!(memories.find("puppy").await?, ["My puppy needs a vet."]);
        tenant.indexed().await?;
        assert_eq!(memories.found(ask("sick dog", SearchMode::Hybrid)).await?[0], "My puppy needs a vet.");
        models.extend(fleet.select("SELECT DISTINCT model FROM retrieval.vectors").await?);
    }
    assert!(models.len() == 2 && models[0] != models[1], "{models:?}");
    Ok(())
}
