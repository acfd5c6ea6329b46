use custody_tests::{api::*, desk::*, *};
use serde_json::json;

#[tokio::test]
async fn a_post_that_is_approved_as_a_read_blocks_nothing_and_needs_only_a_read_in_a_grant() -> Result<()> {
    let desk = Desk::shared().await?;
    let (admin, search) = (desk.tenant.admin(), [desk.operations["createItem"].clone()]);
    let as_write = desk.owner.reserve_call(desk.request("createItem", None)).await?;
    desk.api.answer(|_| StatusCode::BAD_GATEWAY);

    admin.approve_operations_as(&desk.source.id, &search, run::Read).await?;
    admin.approve_operations(&desk.source.id, &search).await?;

    assert_eq!(desk.owner.invoke_call(&as_write, NEW_ITEM).await.reason(), Reason::OperationChanged);
    let allowance = run::allow(run::Kind::Operation, &search[0].id, &[run::Read]);
    let turn = desk.owner.start_turn(run::turn(&desk.owner.chat(&[]).await?, &[allowance])).await?;
    let claim = desk.fleet.client("worker")?.worker().claim_run(&desk.tenant.name, &turn.id, run::LEASE).await?;
    for _ in 0..2 {
        let receipt = call(claim.member(), desk.request("createItem", None), NEW_ITEM).await?.receipt;
        assert_eq!((receipt.effect(), receipt.status()), (run::Read, CallStatus::Failed));
    }
    admin.approve_operations_as(&desk.source.id, &search, run::Write).await?;
    assert_eq!(call(claim.member(), desk.request("createItem", None), NEW_ITEM).await.reason(), Reason::NotGranted);
    Ok(())
}

#[tokio::test]
async fn a_credential_for_a_source_follows_its_approvals_and_never_its_change_of_server() -> Result<()> {
    let desk = Desk::shared().await?;
    let (admin, guest) = (desk.tenant.admin(), desk.tenant.member("guest"));
    let later = desk.operations["createItem"].clone();
    admin.withdraw_operations(&desk.source.id, vec![later.id.clone()]).await?;
    let for_source = bpb::Credential { source_id: desk.source.id.clone(), ..Default::default() };
    let owners = desk.owner.remember_credential(for_source, bearer("owners-token")).await?;
    let guests = remember(&guest, &[&desk.operations["getItem"]], bearer("guests-token")).await?;

    admin.approve_operations(&desk.source.id, std::slice::from_ref(&later)).await?;

    desk.call("createItem", NEW_ITEM).await?;
    assert_eq!(desk.api.last().header("authorization"), "Bearer owners-token");
    assert_eq!(call(&guest, request(&later, using(&guests)), NEW_ITEM).await.reason(), Reason::CredentialNotBound);
    guest.bind_credential(&guests.id, &desk.source.id).await?;
    call(&guest, request(&later, None), NEW_ITEM).await?;
    assert_eq!(desk.api.last().header("authorization"), "Bearer guests-token");

    let (second, same_server) = approve_all(&desk.tenant, desk.api.source()).await?;
    let other_source = call(&desk.owner, request(&same_server["getItem"], using(&owners)), ITEM).await;
    assert_eq!(other_source.reason(), Reason::CredentialNotBound);
    let (other, mut moved) = (Api::start(desk.fleet).await?, document());
    moved["servers"][0]["url"] = other.url.clone().into();
    desk.api.publish(moved);
    admin.refresh_source(&desk.source.id).await?;
    let mut listed = work::all(admin.list_operations(&desk.source.id)).await?;
    listed.retain(|one| one.name == "getItem");
    admin.approve_operations(&desk.source.id, &listed).await?;
    assert_eq!(desk.call_with(&owners, "getItem", ITEM).await.reason(), Reason::CredentialNotBound);
    desk.call("getItem", ITEM).await?;
    assert_eq!(other.last().header("authorization"), "");

    assert_eq!(desk.owner.bind_credential(&owners.id, &second.id).await.reason(), Reason::CredentialNotBound);
    admin.delete_source(&desk.source.id).await?;
    assert_eq!(desk.owner.bind_credential(&owners.id, &second.id).await?.source_id, second.id);
    Ok(())
}

#[tokio::test]
async fn an_operation_that_needs_two_keys_gets_both_and_neither_comes_back() -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let (api, mut two) = (Api::start(fleet).await?, document());
    two["components"]["securitySchemes"]["app"] = json!({ "type": "apiKey", "in": "header", "name": "App-Key" });
    two["paths"]["/prices"]["get"]["security"] = json!([{ "key": [], "app": [] }]);
    api.publish(two);
    api.answer(|seen| format!("{} {}", seen.target, seen.header("app-key")));
    let desk = Desk::at(fleet, api).await?;
    let mut keys = api_key("first-key", bpb::KeyPlace::Unspecified, "");
    assert_eq!(desk.call_once(keys.clone(), "listPrices", "{}").await.reason(), Reason::CredentialNotBound);

    let place = bpb::KeyPlace::Header.into();
    keys.further_keys.push(bpb::ApiKey { key: Some("second-key".into()), place, name: "app-key".into() });
    let called = desk.call_with(&desk.remember(keys).await?, "listPrices", "{}").await?;

    let [seen] = &desk.api.seen()[..] else { panic!("one request is sent") };
    assert_eq!((&*seen.target, seen.header("app-key")), ("/api/prices?api_key=first-key", "second-key"));
    assert_eq!(called.body, "/api/prices?api_key=[REDACTED:secret] [REDACTED:secret]");
    Ok(())
}

#[tokio::test]
async fn tools_come_in_pages_with_names_that_providers_accept() -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let (api, mut named) = (Api::start(fleet).await?, document());
    named["paths"]["/items"]["post"]["operationId"] = "items/create".into();
    api.publish(named);
    let desk = Desk::at(fleet, api).await?;
    let all = async || {
        let (mut request, mut tools) = (bpb::ListToolsRequest { page_size: 2, ..Default::default() }, Vec::new());
        loop {
            let page = desk.owner.list_tools(request.clone()).await?;
            tools.extend(page.tools);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return anyhow::Ok(tools);
            }
        }
    };

    let tools = all().await?;
    let names = Vec::from_iter(tools.iter().map(|tool| &*tool.name));
    assert_eq!(names, ["getItem", "items_create", "listPrices", "placeOrder", "uploadPhoto"]);
    assert!(tools[1].description == "Add to the stock" && tools[1].input_schema.contains("parts"));

    approve_all(&desk.tenant, desk.api.source()).await?;
    assert_eq!(std::collections::HashSet::<_>::from_iter(all().await?.into_iter().map(|tool| tool.name)).len(), 10);
    Ok(())
}
