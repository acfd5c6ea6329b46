use custody_tests::{
    api::{IntoResponse, StatusCode},
    memory::*,
    *,
};
use serde_json::json;

async fn nearest(memories: &Memories, angle: u32) -> Result<(SearchMode, Vec<String>)> {
    let found = memories
        .search(rpb::SearchMemoriesRequest { limit: 1, ..ask(&format!("toward {angle}"), SearchMode::Hybrid) })
        .await?;
    Ok((found.mode(), found.hits.into_iter().map(|hit| hit.text).collect()))
}

#[tokio::test]
async fn a_provider_gets_only_redacted_text_through_the_broker_and_every_change_of_model_embeds_again() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { tenant, owner, memories, .. } = Project::new(fleet).await?;
    let provider = Provider::start(fleet, &tenant).await?;
    tenant.operator.set_secrets_waiver(&tenant.name, true).await?;
    owner.chat(&[&format!("mail kim@example.com the key {}", fake_key())]).await?;
    let cut_after_its_cue =
        format!("{} His social security number:\n\n219099999 {}", "word ".repeat(190), "word ".repeat(99));
    owner.chat(&[&cut_after_its_cue]).await?;
    memories.add(["east 10", "north 80", "My puppy needs a vet."]).await?;
    tenant.indexed().await?;
    assert!(provider.api.seen().is_empty());

    for (dimensions, size) in [(0, 8), (3072, 3072)] {
        assert_eq!(provider.serve(&tenant, dimensions).await?.unwrap().vector_size, size);
        tenant.indexed().await?;
        let model = tenant.operator.get_index_status(&tenant.name).await?.model;
        let stored = fleet.vectors(&format!("tenant_id = '{}'", tenant.id)).await?;
        assert!(stored.len() > 3 && stored.iter().all(|(of, one)| *of == model && one.vector.size() == size as usize));
        assert_eq!(nearest(&memories, 70).await?, (SearchMode::Hybrid, vec!["north 80".into()]));
    }
    owner.search(rpb::SearchRequest { query: "query for lee@example.com".into(), ..Default::default() }).await?;
    let sent = String::from_iter(provider.api.seen().into_iter().map(|seen| seen.body));
    assert!(
        sent.contains("the key")
            && sent.contains("query for")
            && !sent.contains("example.com")
            && !sent.contains("Zq7x")
            && !sent.contains("219099999")
    );
    let last = provider.api.last();
    assert_eq!((&*last.target, last.header("authorization")), ("/v1/embeddings", "Bearer provider-key"));

    tenant.operator.set_embedding_provider(&tenant.name, None).await?;
    tenant.indexed().await?;
    assert_eq!(memories.found(ask("sick dog", SearchMode::Hybrid)).await?[0], "My puppy needs a vet.");
    Ok(())
}

#[tokio::test]
async fn a_provider_that_cannot_serve_is_refused_when_it_is_set() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let provider = Provider::start(fleet, &tenant).await?;
    assert_eq!(provider.serve(&tenant, 3073).await.reason(), Reason::FieldInvalid);
    let unbound = rpb::EmbeddingProvider { binding_id: run::new_id(), ..provider.settings.clone() };
    assert_eq!(
        tenant.operator.set_embedding_provider(&tenant.name, Some(unbound)).await.reason(),
        Reason::BindingNotFound
    );
    for answer in ["<html>".into(), json!({ "data": [{ "embedding": vec![1; 4096] }] }).to_string()] {
        provider.api.answer(move |_| answer.clone());
        assert_eq!(provider.serve(&tenant, 0).await.reason(), Reason::ProviderFailed);
    }
    assert_eq!(tenant.operator.get_index_status(&tenant.name).await?.provider, None);
    Ok(())
}

#[tokio::test]
async fn a_providers_refusal_silence_or_short_reply_loses_nothing_and_search_goes_on() -> Result<()> {
    let fleet = Fleet::overriding(Service::Retrieval, "service.vectors.provider_timeout = '3s'").await?;
    let Project { tenant, memories, .. } = Project::new(&fleet).await?;
    let provider @ Provider { api, .. } = &Provider::start(&fleet, &tenant).await?;
    memories.add(["before 5"]).await?;
    provider.serve(&tenant, 0).await?;
    tenant.indexed().await?;
    let faults: [&dyn Fn(); 4] = [
        &|| api.answer(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()),
        &|| api.hang(),
        &|| api.answer(|seen| json!({ "data": embeddings(seen)["data"].as_array().map(|all| &all[1..]) }).to_string()),
        &|| api.answer(|seen| embeddings(seen).to_string().replace(",0.0]", "]")),
    ];
    for (fault, angle) in faults.into_iter().zip([40, 80, 120, 160]) {
        fault();
        let calls = api.seen().len();
        memories.save_all(vec![note(&format!("first {angle}")), note(&format!("second {}", angle + 15))]).await?;
        api.has_seen(calls + 1).await?;

        assert_eq!(nearest(&memories, angle).await?, (SearchMode::Keyword, vec![format!("first {angle}")]));
        assert_eq!(tenant.operator.get_index_status(&tenant.name).await?.pending_vector_count, 2);

        api.answer(|seen| embeddings(seen).to_string());
        tenant.indexed().await?;
        assert_eq!(nearest(&memories, angle + 14).await?, (SearchMode::Hybrid, vec![format!("second {}", angle + 15)]));
    }
    Ok(())
}

#[tokio::test]
async fn a_refused_batch_is_split_and_the_one_text_is_shortened_or_skipped() -> Result<()> {
    let fleet = Fleet::shared().await?;
    for status in [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY] {
        let Project { tenant, memories, .. } = Project::new(fleet).await?;
        let provider = Provider::start(fleet, &tenant).await?;
        provider.api.answer(move |seen| {
            let is_refused = ["forbidden", "encoding_format"].iter().any(|word| seen.body.contains(word));
            if is_refused || seen.body.len() > 400 {
                status.into_response()
            } else {
                embeddings(seen).to_string().into_response()
            }
        });
        provider.serve(&tenant, 0).await?;
        let long = "90 ".repeat(256);
        let texts = ["east 10", &long, "forbidden 170", "west 150"];

        memories.save_all(texts.map(note).into()).await?;

        tenant.indexed().await?;
        for (angle, expected) in [(12, "east 10"), (170, "west 150")] {
            assert_eq!(nearest(&memories, angle).await?, (SearchMode::Hybrid, vec![expected.into()]));
        }
        assert_eq!(memories.find("forbidden").await?, ["forbidden 170"]);
        let stored = fleet.vectors(&format!("tenant_id = '{}'", tenant.id)).await?;
        let are_empty = stored.iter().map(|(_, one)| one.vector.bytes().iter().all(|byte| *byte == 0));
        assert_eq!(Vec::from_iter(are_empty), [false, false, true, false]);
    }
    Ok(())
}

#[tokio::test]
async fn a_provider_that_refuses_everything_costs_no_passage_its_vector() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { tenant, memories, .. } = Project::new(fleet).await?;
    let provider @ Provider { api, .. } = &Provider::start(fleet, &tenant).await?;
    provider.serve(&tenant, 0).await?;
    api.answer(|_| StatusCode::BAD_REQUEST);

    memories.save_all(vec![note("east 10"), note("north 80")]).await?;

    api.has_seen(6).await?;
    assert_eq!(tenant.operator.get_index_status(&tenant.name).await?.pending_vector_count, 2);
    api.answer(|seen| embeddings(seen).to_string());
    tenant.indexed().await?;
    assert_eq!(nearest(&memories, 70).await?, (SearchMode::Hybrid, vec!["north 80".into()]));
    Ok(())
}
