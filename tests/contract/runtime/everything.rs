//! A member who has used every feature.

use custody_proto::audit::v1::ListEventsRequest;
use custody_tests::*;
use futures::TryStreamExt;

pub async fn fill(fleet: &Fleet) -> Result<Sandbox> {
    let sandbox = Sandbox::new(fleet).await?;
    let Sandbox { tenant, owner, chat, .. } = &sandbox;
    sandbox.write("notes", "the launch moved")?;
    owner.say(chat, "hello").await?;
    super::pocket::Pocket::fill(owner, chat).await?;
    save::Save::begin(owner, chat, &sandbox.save().await?.snapshot.id).await?;
    let claim = async |run_id: String| owner.claim_run(&run_id, run::LEASE).await;
    let workspace = run::allow(run::Kind::Workspace, chat, &[run::Read]);
    let turn = claim(owner.start_turn(run::turn(chat, &[workspace])).await?.id).await?;
    turn.record_steps(vec![run::step([])]).await?;
    turn.member().workspace(chat).get().await?;
    let api = api::Api::start(fleet).await?;
    let (source, operations) = desk::approve_all(tenant, api.source()).await?;
    let operation_id = operations["getItem"].id.clone();
    tenant.operator.put_binding(&tenant.name, api.binding("model"), None).await?;
    owner.reserve_call(desk::bpb::ReserveCallRequest { operation_id, ..Default::default() }).await?;
    if fleet.vault().is_ok() {
        let issuer = api::issuer::Issuer::start(fleet).await?;
        issuer.register(&tenant.admin(), &api.url).await?;
        issuer.connect(owner, &source.id).await?;
        owner.start_connection(api::issuer::start(&source.id)).await?;
    }
    turn.member().list_receipts(None).try_next().await?;
    let task = owner.create_task(run::task(chat)).await?;
    claim(owner.run_task(&task.id).await?.run_id).await?.complete(Default::default()).await?;
    tenant.admin().approve_public_search(&run::new_id(), &[]).await?;
    let shelf = super::shelf::Shelf::fill(owner, chat).await?;
    library::Shelves::found(turn.member(), library::query("launch")).await?;
    owner.update_collection(&shelf.collection, vec![shelf.document.id], vec![]).await?;
    let notebook = super::notes::Notebook::fill(tenant, owner, chat).await?;
    super::logbook::Logbook::fill(owner, &notebook.project, chat).await?;
    memory::Notes::find(&owner.project_memories(&notebook.project), "launch").await?;
    let counted =
        async || Ok((owner.project_memories(&notebook.project).recall_report(0).await?.search_count > 0).then_some(()));
    eventually("the search is counted", counted).await?;
    turn.complete(Default::default()).await?;
    let own = run::allow(run::Kind::Memories, "", &[run::Read]);
    let turn = claim(owner.start_turn(run::turn(chat, &[own])).await?.id).await?;
    memory::Notes::find(&turn.member().own_memories(), "launch").await?;
    let provider = memory::Provider::start(fleet, tenant).await?;
    provider.serve(tenant, 0).await?;
    crate::redaction::change(tenant, |_| {}).await?;
    tenant.operator.rebuild_index(&tenant.name).await?;
    tenant.indexed().await?;
    tenant.events(ListEventsRequest::default(), 1).await?;
    Ok(sandbox)
}
