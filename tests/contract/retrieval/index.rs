use custody_proto::audit::v1::{Action, ActorKind, ListEventsRequest};
use custody_proto::fleet::v1 as fleet;
use custody_tests::{entry::*, *};

async fn rows(fleet: &Fleet, tenant: &Tenant, table: &str) -> Result<Vec<String>> {
    fleet.select(&format!("SELECT t::text FROM retrieval.{table} t WHERE tenant_id = '{}' ORDER BY 1", tenant.id)).await
}

#[tokio::test]
async fn a_rebuild_gives_the_same_passages_and_terms_and_vectors() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat =
        owner.chat(&["The launch moved.", "A slip of the tongue.", &"Many long words follow. ".repeat(90)]).await?;
    owner.searchable(&chat).await?;
    owner.append(&chat, [retraction(2), message("会議は三月")]).await?;
    tenant.indexed().await?;
    let projection = async || -> Result<_> {
        let marks = format!(
            "SELECT (indexed_sequence, embedded_sequence, passage_count) FROM retrieval.scopes WHERE id = '{chat}'"
        );
        let packed = fleet.packed(&format!("scope_id = '{chat}'")).await?;
        Ok((fleet.select(&marks).await?, rows(fleet, &tenant, "passages").await?, packed))
    };
    let before = projection().await?;
    let damage = "UPDATE retrieval.segments SET body = 'damaged' WHERE scope_id = 'ID'; DELETE FROM retrieval.passages WHERE scope_id = 'ID'";
    fleet.sql(&damage.replace("ID", &chat)).await?;

    assert_eq!(tenant.operator.rebuild_index(&tenant.name).await?.conversation_count, 1);
    tenant.indexed().await?;

    assert_eq!(projection().await?, before);
    let whole = before.2.values().filter(|one| one.words.is_some() && one.vector.is_some());
    assert_eq!((before.1.len(), before.2.len(), whole.count()), (5, 5, 5));
    let events =
        tenant.events(ListEventsRequest { action: Action::IndexRebuild.into(), ..Default::default() }, 1).await?;
    assert_eq!((events[0].actor_kind(), events[0].count), (ActorKind::Operator, 1));
    Ok(())
}

#[tokio::test]
async fn a_vector_depends_on_no_other_text() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let alone = owner.chat(&["The launch moved to March."]).await?;
    tenant.indexed().await?;

    let (among_others, _) = tokio::try_join!(
        owner.chat(&["The launch moved to March.", "A far longer message, about quite another thing: 1, 2, 3!"]),
        owner.chat(&["Text from another scope."; 8]),
    )?;
    tenant.indexed().await?;

    let vectors = async |chat: &str| fleet.vectors(&format!("scope_id = '{chat}'")).await;
    assert_eq!(vectors(&alone).await?[0], vectors(&among_others).await?[0]);
    Ok(())
}

#[tokio::test]
async fn a_deleted_conversation_leaves_the_index() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&["one", "two"]).await?;
    tenant.indexed().await?;
    let status = tenant.operator.get_index_status(&tenant.name).await?;
    assert_eq!((status.conversation_count, status.passage_count, status.model.is_empty()), (1, 2, false));

    owner.delete_conversation(&chat).await?;
    tenant.indexed().await?;

    for table in ["passages", "segments"] {
        assert_eq!(rows(fleet, &tenant, table).await?, [""; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_rebuild_that_is_delivered_twice_empties_a_conversation_once() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let chat = tenant.member("owner").chat(&["hello"]).await?;
    tenant.indexed().await?;
    let work =
        fleet::IndexWork { scope_id: chat.clone(), rebuild_id: uuid::Uuid::new_v4().to_string(), ..Default::default() };
    let written_by =
        async || fleet.select(&format!("SELECT xmin FROM retrieval.passages WHERE scope_id = '{chat}'")).await;
    let deliver = async || {
        fleet.sql(&outbox_insert(&tenant.id, "retrieval", &work)).await?;
        tenant.indexed().await?;
        written_by().await
    };

    let original = written_by().await?;
    let rebuilt = deliver().await?;
    let again = deliver().await?;

    assert_ne!(rebuilt, original);
    assert_eq!(again, rebuilt);
    Ok(())
}
