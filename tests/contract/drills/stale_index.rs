use custody_proto::retrieval::v1::{SearchMode, SearchRequest, WaitUntilSearchableRequest};
use custody_tests::{entry::*, *};

#[tokio::test]
async fn a_stale_index_reveals_nothing() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let unshared = owner.chat_with("guest", Role::Viewer, &["launch, unshared"]).await?;
    let deleted = owner.chat_with("guest", Role::Viewer, &["launch, deleted"]).await?;
    let kept = owner.chat_with("guest", Role::Viewer, &[&["launch"; 15][..], &["the launch, kept"]].concat()).await?;
    tenant.indexed().await?;
    assert_eq!(guest.find("launch").await?.len(), 10);
    let _frozen = fleet.hold("LOCK TABLE retrieval.scopes IN EXCLUSIVE MODE").await?;

    owner.unshare_conversation(&unshared, "guest").await?;
    owner.delete_conversation(&deleted).await?;
    owner.append(&kept, Vec::from_iter((1..=15).map(retraction))).await?;

    assert_eq!(guest.find("launch").await?, ["the launch, kept"]);
    assert_eq!(fleet.select("SELECT count(*) FROM retrieval.passages").await?, ["18"]);
    Ok(())
}

#[tokio::test]
async fn text_is_found_by_keyword_before_its_vector_is_ready() -> Result<()> {
    let fleet = Fleet::with(|options| options.model = true).await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let no_vectors = fleet.hold_segments("vectors").await?;
    let chat = owner.chat(&["My puppy needs a vet."]).await?;
    let count = async |query: &str| {
        Result::<_>::Ok(owner.search(SearchRequest { query: query.into(), ..Default::default() }).await?.hits.len())
    };

    let by_keyword = WaitUntilSearchableRequest {
        conversation_id: chat.clone(),
        sequence: 1,
        mode: SearchMode::Keyword.into(),
        ..Default::default()
    };
    owner.wait_until_searchable(by_keyword).await?;
    assert_eq!((count("puppy").await?, count("sick dog").await?), (1, 0));
    assert_eq!(tenant.operator.get_index_status(&tenant.name).await?.pending_vector_count, 1);

    tokio::try_join!(owner.searchable(&chat), no_vectors.commit())?;
    assert_eq!(count("sick dog").await?, 1);
    Ok(())
}

#[tokio::test]
async fn with_no_model_search_is_by_keyword_and_says_so_and_catches_up_after_a_stop() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.member("owner");
    fleet.stop(RETRIEVAL).await?;
    let chat = owner.chat(&["written while retrieval was down"]).await?;
    fleet.start(RETRIEVAL).await?;
    owner.searchable(&chat).await?;

    let found = owner
        .search(SearchRequest { query: "writing down".into(), mode: SearchMode::Hybrid.into(), ..Default::default() })
        .await?;

    assert_eq!((found.mode(), found.hits.len()), (SearchMode::Keyword, 1));
    Ok(())
}

#[tokio::test]
async fn a_conversation_that_is_stuck_does_not_keep_another_from_being_indexed() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let stuck = owner.chat(&["first"]).await?;
    owner.searchable(&stuck).await?;
    let mut hold = fleet.hold(&format!("SELECT FROM retrieval.scopes WHERE id = '{stuck}' FOR UPDATE")).await?;
    for _ in 0..10 {
        owner.say(&stuck, "late").await?;
        hold.blocks(1).await?;
    }

    owner.searchable(&owner.chat(&["prompt"]).await?).await?;
    assert_eq!(owner.find("prompt late").await?, ["prompt"]);

    hold.commit().await?;
    owner.searchable(&stuck).await?;
    assert_eq!(owner.find("late").await?.len(), 10);
    Ok(())
}
