use custody_proto::retrieval::v1::{SearchMode, SearchRequest, SearchSource};
use custody_tests::{entry::*, library::Shelves, memory::*, *};

fn said(speaker: &str, day: &str, text: &str) -> pb::Entry {
    let message = pb::Message {
        role: pb::MessageRole::User.into(),
        speaker: speaker.into(),
        text: text.into(),
        ..Default::default()
    };
    pb::Entry { occur_time: at(day), ..of(pb::entry::Content::Message(message)) }
}

fn at(day: &str) -> Option<custody_proto::Timestamp> {
    format!("2025-03-{day}T00:00:00Z").parse().ok()
}

#[tokio::test]
async fn a_filter_by_time_or_speaker_finds_messages_that_many_better_ones_would_crowd_out() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&[]).await?;
    let crowd = std::iter::repeat_n(said("Lee", "01", "ferry"), 30);
    let others = [
        said("Zoë Park", "02", "a ferry on Sunday"),
        said("Kim", "03", "a ferry on Monday"),
        said("Lee", "04", "a ferry on Tuesday"),
    ];
    owner.append(&chat, Vec::from_iter(crowd.chain(others))).await?;
    owner.document("Timetable.txt", "ferry").await?;
    tenant.indexed().await?;
    let names = |names: &[&str]| Vec::from_iter(names.iter().map(|name| name.to_string()));

    for mode in [SearchMode::Hybrid, SearchMode::Keyword, SearchMode::Vector] {
        let all = SearchRequest { query: "ferry".into(), mode: mode.into(), limit: 5, ..Default::default() };
        for (request, days) in [
            (SearchRequest { speakers: names(&["zoe  park", "KIM"]), ..all.clone() }, &["Monday", "Sunday"][..]),
            (SearchRequest { start_time: at("02"), end_time: at("04"), ..all.clone() }, &["Monday", "Sunday"]),
            (SearchRequest { start_time: at("02"), speakers: names(&["Lee"]), ..all.clone() }, &["Tuesday"]),
            (SearchRequest { speakers: names(&["Zoë"]), ..all.clone() }, &[]),
            (SearchRequest { end_time: at("01"), ..all.clone() }, &[]),
        ] {
            let mut found = Vec::from_iter(owner.search(request).await?.hits.into_iter().map(|hit| hit.text));
            found.sort();
            assert_eq!(found, Vec::from_iter(days.iter().map(|day| format!("a ferry on {day}"))));
        }
    }

    let all = SearchRequest { query: "ferry".into(), ..Default::default() };
    for (request, field) in [
        (SearchRequest { start_time: at("04"), end_time: at("02"), ..all.clone() }, "end_time"),
        (SearchRequest { speakers: names(&[" "]), ..all.clone() }, "speakers"),
        (SearchRequest { speakers: names(&["Kim"; 101]), ..all.clone() }, "speakers"),
        (SearchRequest { start_time: at("02"), source: SearchSource::Documents.into(), ..all.clone() }, "source"),
        (SearchRequest { min_relevance: 1.5, ..all.clone() }, "min_relevance"),
        (SearchRequest { min_relevance: f64::NAN, ..all.clone() }, "min_relevance"),
    ] {
        assert_eq!(owner.search(request).await.unwrap_err().metadata("field"), Some(field));
    }
    Ok(())
}

#[tokio::test]
async fn a_floor_of_relevance_leaves_out_what_is_unrelated_however_poor_the_best_hit_is() -> Result<()> {
    let memories = Project::shared().await?.memories;
    memories.add(["My puppy needs a vet.", "Invoices are due on Friday.", "The build fails on Windows."]).await?;
    memories.wait_until_searchable().await?;
    let above = |floor, query| rpb::SearchMemoriesRequest { min_relevance: floor, ..ask(query, SearchMode::Hybrid) };

    assert_eq!(memories.found(above(0.0, "How do I make pancakes?")).await?.len(), 3);
    assert_eq!(memories.found(above(0.3, "How do I make pancakes?")).await?, [""; 0]);
    assert_eq!(memories.found(above(0.3, "Is the dog sick?")).await?, ["My puppy needs a vet."]);

    let relevance = async || {
        let hits = memories.search(above(0.0, "sick dog")).await?.hits;
        Result::<_>::Ok(hits.iter().find(|hit| hit.text.contains("puppy")).map(|hit| hit.relevance))
    };
    let as_the_best = relevance().await?;
    memories.add(["A sick dog."]).await?;
    memories.wait_until_searchable().await?;
    assert!(as_the_best.is_some() && relevance().await? == as_the_best);
    Ok(())
}

#[tokio::test]
async fn a_keyword_hit_keeps_its_similarity_in_its_relevance_when_hundreds_are_nearer() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { tenant, memories, .. } = Project::new(fleet).await?;
    let provider = Provider::start(fleet, &tenant).await?;
    provider.serve(&tenant, 0).await?;
    let nearer = (0..250).map(|number| note(&format!("other{number} 10")));
    memories.save_all(nearer.chain([note("ferry 60")]).collect()).await?;
    tenant.indexed().await?;

    for floor in [0.0, 0.7] {
        let request =
            rpb::SearchMemoriesRequest { min_relevance: floor, limit: 100, ..ask("ferry", SearchMode::Hybrid) };
        let hits = memories.search(request).await?.hits;
        let relevance = hits.iter().find(|hit| hit.text == "ferry 60").map(|hit| hit.relevance);
        assert!(relevance.is_some_and(|relevance| (relevance - 0.75).abs() < 0.01), "{relevance:?}");
    }
    Ok(())
}
