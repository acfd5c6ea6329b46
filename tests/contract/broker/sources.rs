use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{api::*, desk::*, *};
use futures::TryStreamExt;
use serde_json::{Value, json};

use bpb::OperationState as State;

async fn search(member: &Member, query: &str) -> Result<Vec<String>> {
    let found =
        member.search_operations(bpb::SearchOperationsRequest { query: query.into(), ..Default::default() }).await?;
    Ok(found.operations.into_iter().map(|one| one.name).collect())
}

fn tool(operation: &bpb::Operation) -> bpb::GetToolRequest {
    bpb::GetToolRequest { operation_id: operation.id.clone(), ..Default::default() }
}

#[tokio::test]
async fn only_approved_operations_are_found_and_called_and_each_omission_has_its_reason() -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let api = Api::start(fleet).await?;
    let tenant = fleet.new_tenant().await?;
    let admin = tenant.admin();
    let owner = tenant.member("owner");
    let source = admin.register_source(api.source()).await?;
    let first_page = bpb::ListOperationsRequest { source_id: source.id.clone(), page_size: 1, ..Default::default() };
    let page_token = admin.sources().list_operations(first_page.clone()).await?.into_inner().next_page_token;
    let rest = admin
        .sources()
        .list_operations(bpb::ListOperationsRequest { page_token, page_size: 0, ..first_page })
        .await?
        .into_inner();
    let all: Vec<_> = admin.list_operations(&source.id).try_collect().await?;
    assert_eq!((all.len(), &rest.operations[..]), (8, &all[1..]));
    let named = |name: &str| all.iter().find(|one| one.name == name).unwrap().clone();
    for (name, word) in [("logIn", "password"), ("broken", "Missing"), ("remote", "other.json")] {
        assert!(named(name).state() == State::Omitted && named(name).omit_reason.contains(word), "{:?}", named(name));
        assert_eq!(
            admin.approve_operations(&source.id, &[named("getItem"), named(name)]).await.reason(),
            Reason::OperationNotFound
        );
    }
    assert_eq!(search(&owner, "").await?, [""; 0]);

    admin.approve_operations(&source.id, &[named("createItem"), named("placeOrder")]).await?;

    assert_eq!(search(&owner, "adding items").await?, ["createItem"]);
    let found = owner.get_tool(tool(&named("createItem"))).await?;
    let schema: Value = found.input_schema.parse()?;
    assert_eq!((found.operation.unwrap().effect(), &schema["required"]), (pb::Effect::Write, &json!(["body"])));
    assert!(schema["$defs"].is_object() && !found.input_schema.contains("components"));
    assert_eq!(owner.get_tool(tool(&named("getItem"))).await.reason(), Reason::OperationNotFound);
    assert_eq!(owner.reserve_call(request(&named("getItem"), None)).await.reason(), Reason::OperationNotFound);

    let review = bpb::GetToolRequest { review_source_id: source.id, ..tool(&named("listPrices")) };
    assert_eq!(owner.get_tool(review.clone()).await.reason(), Reason::AdministratorRequired);
    assert!(!admin.get_tool(review).await?.input_schema.contains("api_key"));
    assert!(api.seen().is_empty(), "a remote reference was fetched");
    Ok(())
}

#[tokio::test]
async fn a_worker_finds_only_what_its_grant_names() -> Result<()> {
    let room = run::Room::new(Fleet::shared_with_vault().await?).await?;
    let api = Api::start(room.fleet).await?;
    let (_, operations) = approve_all(&room.tenant, api.source()).await?;
    let allow = |name: &str| run::allow(run::Kind::Operation, &operations[name].id, &[run::Read]);
    let claim = room.turn(&[allow("getItem"), allow("createItem")]).await?;

    assert_eq!(search(&room.owner, "stock").await?.len(), 2);
    assert_eq!(search(claim.member(), "stock").await?, ["getItem"]);
    assert_eq!(claim.member().get_tool(tool(&operations["placeOrder"])).await.reason(), Reason::OperationNotFound);
    Ok(())
}

#[tokio::test]
async fn an_operation_that_has_changed_needs_a_new_approval_on_every_replica() -> Result<()> {
    let desk = Desk::shared().await?;
    let admin = desk.tenant.admin();
    let elsewhere = desk.owner_elsewhere().await?;
    let reserved = elsewhere.reserve_call(desk.request("createItem", None)).await?;
    let mut changed = document();
    changed["components"]["schemas"]["Item"]["properties"]["price"] = json!({ "type": "number" });
    desk.api.publish(changed);

    assert_ne!(admin.refresh_source(&desk.source.id).await?.document_digest, desk.source.document_digest);

    assert_eq!(elsewhere.reserve_call(desk.request("createItem", None)).await.reason(), Reason::OperationChanged);
    assert_eq!(search(&elsewhere, "stock").await?, ["getItem"]);
    let as_it_was = [desk.operations["createItem"].clone()];
    assert_eq!(admin.approve_operations(&desk.source.id, &as_it_was).await.reason(), Reason::OperationChanged);
    let mut now: Vec<_> = admin.list_operations(&desk.source.id).try_collect().await?;
    now.retain(|one| one.state() == State::Changed);
    assert_eq!(now.len(), 1);

    admin.approve_operations(&desk.source.id, &now).await?;
    assert_eq!(elsewhere.invoke_call(&reserved, NEW_ITEM).await.reason(), Reason::OperationChanged);
    assert_eq!(call(&elsewhere, desk.request("createItem", None), NEW_ITEM).await?.status, 200);
    Ok(())
}

#[tokio::test]
async fn deleting_a_source_ends_discovery_and_leaves_receipts_the_trail_and_secrets() -> Result<()> {
    let desk = Desk::shared().await?;
    let credential = desk.remember(bearer("t0ken")).await?;
    let receipt = desk.call_with(&credential, "getItem", ITEM).await?.receipt;
    assert_eq!(search(&desk.owner, "stock").await?.len(), 2);

    desk.tenant.admin().delete_source(&desk.source.id).await?;

    assert_eq!(search(&desk.owner, "").await?, [""; 0]);
    assert_eq!(desk.call("getItem", ITEM).await.reason(), Reason::OperationNotFound);
    assert_eq!(desk.owner.get_receipt(&receipt.id).await?, receipt);
    assert_eq!((desk.owner.list_credentials().try_next().await?, desk.in_vault().await?.len()), (Some(credential), 1));
    let events =
        desk.tenant.events(ListEventsRequest { resource_id: desk.source.id.clone(), ..Default::default() }, 2).await?;
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| event.action())),
        [Action::SourceRegister, Action::SourceDelete]
    );
    Ok(())
}

#[tokio::test]
async fn a_source_that_cannot_be_read_is_refused_or_left_out_alone() -> Result<()> {
    let desk = Desk::shared().await?;
    let admin = desk.tenant.admin();
    let other = Api::start(desk.fleet).await?;
    other.publish("swagger: '2.0'\npaths:\n  /stock:\n    get: {operationId: countStock}\n");
    let (source, _) = approve_all(&desk.tenant, other.source()).await?;
    assert_eq!(search(&desk.owner, "count").await?, ["countStock"]);

    let aliases = String::from_iter(
        (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))),
    );
    for unfit in
        ["<html>xylo</html>".into(), "[".repeat(100_000), format!("a0: &a0 x\n{aliases}"), " ".repeat(33 << 20)]
    {
        other.publish(unfit);
        let refusal = admin.register_source(other.source()).await.refusal();
        assert!(
            refusal.reason() == Some(Reason::SourceUnreadable) && !refusal.to_string().contains("xylo"),
            "{refusal}"
        );
    }
    let keyed = bpb::Source {
        document_url: format!("{}/openapi.json?api_key={}", other.url, fake_key()),
        ..Default::default()
    };
    assert_eq!(admin.register_source(keyed).await.reason(), Reason::FieldInvalid);

    let found = desk.owner_elsewhere().await?.search_operations(Default::default()).await?;
    assert_eq!((found.operations.len(), found.unreadable_source_ids), (desk.operations.len(), vec![source.id]));
    Ok(())
}

#[tokio::test]
async fn a_document_is_fetched_again_after_its_lifetime_and_must_fit_in_the_cache() -> Result<()> {
    let settings = "[service]\ndocument_lifetime = '1s'\ndocument_cache_bytes = 4_194_304";
    let fleet = Fleet::overriding(Service::CredentialBroker, settings).await?;
    let desk = Desk::new(&fleet).await?;
    let mut large = api::document();
    for at in 0..15_000 {
        large["paths"][format!("/more/{at}")] = json!({ "get": { "description": "Gets more. ".repeat(30) } });
    }

    desk.api.publish(large);

    let listed = async || Ok(desk.tenant.admin().list_operations(&desk.source.id).try_next().await.err());
    let refusal = eventually("the new document is read", listed).await?;
    assert!(refusal.to_string().contains("service.document_cache_bytes"), "{refusal}");
    Ok(())
}
