use custody_proto::fleet::v1 as fleet;
use custody_proto::retrieval::v1::{Hit, SearchMode, SearchRequest, hit::Source};
use custody_tests::{entry::*, *};

async fn hits(member: &Member, query: &str, mode: SearchMode) -> Result<Vec<Hit>> {
    let found = member.search(SearchRequest { query: query.into(), mode: mode.into(), ..Default::default() }).await?;
    assert_eq!(found.mode(), mode);
    Ok(found.hits)
}

#[tokio::test]
async fn a_message_is_found_by_its_meaning_with_no_word_in_common() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat =
        owner.chat(&["Invoices are due on Friday.", "My puppy needs a vet.", "The build fails on Windows."]).await?;
    owner.searchable(&chat).await?;

    let best = hits(&owner, "sick dog", SearchMode::Hybrid).await?.remove(0);

    let Some(Source::Message(source)) = best.source else { panic!("a hit names its message") };
    assert_eq!((best.text.as_str(), best.title.as_str()), ("My puppy needs a vet.", "A chat"));
    assert_eq!((source.entry_id, source.sequence), (owner.read(&chat).await?.remove(1).id, 2));
    assert!(owner.find("sick dog").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn keyword_scores_are_bm25() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    // Memories, since a message's score also owes something to its neighbours.
    let texts = ["red fox", "zzz", "red red red barn door", "zzz", "fox", "zzz", "red sky at night", "zzz"];
    memory::Notes::add(&owner.own_memories().allowing_duplicates(true), texts).await?;
    let words = |text: &str, word: Option<&str>| {
        text.split(' ').filter(|one| word.is_none_or(|word| word == *one)).count() as f64
    };
    let mean_length = texts.iter().map(|text| words(text, None)).sum::<f64>() / 8.0;
    let bm25 = |text: &str| -> f64 {
        let score = |word| {
            let holders = texts.iter().filter(|text| words(text, Some(word)) > 0.0).count() as f64;
            let frequency = words(text, Some(word));
            let rarity = (1.0 + (8.0 - holders + 0.5) / (holders + 0.5)).ln();
            rarity * frequency * 2.2 / (frequency + 1.2 * (0.25 + 0.75 * words(text, None) / mean_length))
        };
        score("red") + score("fox")
    };

    let found = owner.own_memories().search(memory::ask("red fox", SearchMode::Keyword)).await?.hits;

    assert_eq!(found.len(), 4);
    for hit in found {
        assert!((hit.score - bm25(&hit.text) / bm25("red fox")).abs() < 1e-6, "{hit:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_message_gains_from_a_speaker_or_a_date_that_the_query_names() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    for (speaker, time) in [("Kim", "2025-03-05T10:00:00Z"), ("Lee", "2025-06-02T10:00:00Z")] {
        let said = pb::Message {
            role: pb::MessageRole::User.into(),
            speaker: speaker.into(),
            text: "I shipped it".into(),
            ..Default::default()
        };
        let chat = owner.chat(&[]).await?;
        owner
            .append(&chat, [pb::Entry { occur_time: Some(time.parse()?), ..of(pb::entry::Content::Message(said)) }])
            .await?;
        owner.searchable(&chat).await?;
    }
    for (query, speaker) in [("what shipped on 4 March?", "Kim"), ("what shipped in June 2025?", "Lee")] {
        let found = hits(&owner, query, SearchMode::Keyword).await?;
        assert!(
            matches!(&found[0].source, Some(Source::Message(source)) if source.speaker == speaker)
                && found[0].score > found[1].score
        );
    }
    Ok(())
}

#[tokio::test]
async fn text_outside_the_searched_scopes_moves_no_score() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let other = tenant.member("other");
    let chat = owner.chat(&["the merger", "lunch", "the layoffs", "weather", "merger and layoffs"]).await?;
    owner.searchable(&chat).await?;
    let before = hits(&owner, "merger layoffs", SearchMode::Hybrid).await?;

    let elsewhere = other.chat(&["layoffs layoffs"; 20]).await?;
    other.searchable(&elsewhere).await?;
    assert_eq!(hits(&owner, "merger layoffs", SearchMode::Hybrid).await?, before);

    other.share_conversation(&elsewhere, "owner", Role::Viewer).await?;
    assert_ne!(hits(&owner, "merger layoffs", SearchMode::Hybrid).await?, before);
    let in_one = SearchRequest { query: "merger layoffs".into(), conversation_id: chat, ..Default::default() };
    assert_eq!(owner.search(in_one).await?.hits, before);
    Ok(())
}

#[tokio::test]
async fn a_long_message_is_one_hit_that_shows_the_part_that_matched() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let filler = "Nothing of note happened here. ".repeat(100);
    owner.searchable(&owner.chat(&[&format!("{filler}The turbine overheated. {filler}")]).await?).await?;

    let found = hits(&owner, "turbine note", SearchMode::Hybrid).await?;

    assert_eq!(found.len(), 1);
    assert!(found[0].text.contains("The turbine overheated.") && found[0].text.len() <= 1000);
    Ok(())
}

#[tokio::test]
async fn one_redacted_key_does_not_find_another() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    owner.searchable(&owner.chat(&[&format!("deploy with {}", fake_key())]).await?).await?;
    assert_eq!(owner.find("deploy").await?, ["deploy with [REDACTED:secret]"]);

    assert!(owner.find("redacted secret").await?.is_empty());
    assert!(hits(&owner, &fake_key(), SearchMode::Hybrid).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_query_is_plain_text_within_its_limits() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    owner.append(&chat, vec![message("launch"); 12]).await?;
    owner.searchable(&chat).await?;
    let search = |query: &str, limit| owner.search(SearchRequest { query: query.into(), limit, ..Default::default() });

    assert_eq!(search("launch' | !{\"\\\0 %_ &", 0).await?.hits.len(), 10);
    assert_eq!(search("launch", 100).await?.hits.len(), 12);
    assert_eq!(search("launch", 101).await.refusal().metadata("limit"), Some("limits.search_hits"));
    assert_eq!(search(&"x".repeat(8193), 0).await.refusal().metadata("limit"), Some("limits.query_bytes"));
    assert_eq!(search(" ", 0).await.refusal().metadata("field"), Some("query"));
    Ok(())
}

#[tokio::test]
async fn the_check_of_a_hit_goes_by_access_at_that_moment() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let retrieval = fleet.config("retrieval");
    let owner = tenant.member("owner");
    let mut entries = Vec::new();
    for _ in 0..4 {
        let conversation_id = owner.chat_with("guest", Role::Viewer, &["hello"]).await?;
        let entry_id = owner.read(&conversation_id).await?.remove(0).id;
        entries.push(pb::EntryReference { conversation_id, sequence: 1, entry_id });
    }
    let principal = fleet::Principal {
        tenant: tenant.name.clone(),
        identity: Some(fleet::principal::Identity::Subject("guest".into())),
    };
    let request =
        fleet::FilterReadableRequest { principal: Some(principal), entries: entries.clone(), ..Default::default() };
    let mut access = fleet::access_service_client::AccessServiceClient::new(retrieval.channel(&retrieval.journal_url)?);
    assert_eq!(access.filter_readable(request.clone()).await?.into_inner().entry_ids.len(), 4);

    owner.unshare_conversation(&entries[0].conversation_id, "guest").await?;
    owner.delete_conversation(&entries[1].conversation_id).await?;
    owner.append(&entries[2].conversation_id, [retraction(1)]).await?;

    let answer = access.filter_readable(request).await?.into_inner();
    assert_eq!((answer.entry_ids, answer.titles.len()), (vec![entries[3].entry_id.clone()], 1));
    Ok(())
}

#[tokio::test]
async fn a_search_reaches_past_one_page_of_fifty_thousand_conversations() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&["a quokka"]).await?;
    tenant.indexed().await?;
    // Their ids sort before the real one's, which is so the last of a full page, and then the first of the next.
    for numbers in ["1, 49999", "50000, 50000"] {
        for (table, column) in [("conversations", "id"), ("grants", "conversation_id")] {
            let copies = format!(
                "INSERT INTO journal.{table} SELECT copy.* FROM journal.{table} t, generate_series({numbers}) AS n,
                     jsonb_populate_record(t, jsonb_build_object('{column}', lpad(to_hex(n), 32, '0'))) AS copy
                 WHERE t.{column} = '{chat}'; ANALYZE journal.{table}"
            );
            fleet.sql(&copies).await?;
        }
        assert_eq!(owner.find("quokka").await?, ["a quokka"]);
    }
    Ok(())
}
