//! Work that lasts: each takes a slot, of which nobody can hold all, and gives it back when it stalls.

use custody_tests::{api::*, desk::*, library::header, run::Kind, save::Save, *};
use futures::{StreamExt, stream};

/// Checks how a service with four slots shares them. `begin` returns something that holds a slot, or the refusal.
async fn check_shares<T>(
    fleet: &Fleet,
    begin: impl AsyncFn(&Tenant, Member) -> Result<custody_client::Result<T>>,
) -> Result<()> {
    let busy = fleet.new_tenant().await?;
    let other = fleet.new_tenant().await?;
    let mut held = Vec::new();
    for (tenant, subject, full) in [
        (&busy, "first", None),
        (&busy, "first", Some("one member's share")),
        (&busy, "second", None),
        (&busy, "third", None),
        (&busy, "fourth", Some("one tenant's share")),
        (&other, "first", None),
        (&other, "second", Some("service.")),
    ] {
        let begun = begin(tenant, tenant.member(subject)).await?;
        match full {
            None => held.push(begun?),
            Some(words) => {
                let refusal = begun.refusal();
                assert!(
                    refusal.reason() == Some(Reason::Overloaded) && refusal.to_string().contains(words),
                    "{refusal}"
                );
            }
        }
    }
    Ok(())
}

/// An upload that sends its header, and then nothing.
fn silent_upload(member: &Member) -> impl Future<Output = custody_client::Result<()>> + use<> {
    let first = pb::UploadItemRequest { header: Some(header(Kind::Artifact, "a")), ..Default::default() };
    let mut library = member.library();
    let requests = stream::iter([first]).chain(stream::pending());
    async move { Ok(library.upload_item(requests).await.map(drop)?) }
}

/// Starts a mock API whose replies begin and never end.
async fn endless(fleet: &Fleet) -> Result<Api> {
    let api = Api::start(fleet).await?;
    api.answer(|_| chunked(stream::iter([b"begun".to_vec()]).chain(stream::pending())));
    Ok(api)
}

async fn bound(tenant: &Tenant, api: &Api) -> Result<bpb::CallBindingRequest> {
    let binding_id = tenant.operator.put_binding(&tenant.name, api.binding("model"), None).await?.id;
    Ok(bpb::CallBindingRequest { binding_id, path: "/v1".into(), ..Default::default() })
}

#[tokio::test]
async fn no_member_and_no_tenant_can_hold_every_transfer_or_outside_call() -> Result<()> {
    let four = [
        (Service::SandboxSnapshot, "service.transfers = 4".parse()?),
        (Service::Journal, "service.transfers = 4".parse()?),
        (Service::CredentialBroker, "service.calls = 4".parse()?),
    ];
    let fleet = &Fleet::with(|options| options.overrides = four.into()).await?;

    check_shares(fleet, async |_, member| {
        Ok(Save::begin(&member, &member.chat(&[]).await?, "").await.map_err(Into::into))
    })
    .await?;

    let api = endless(fleet).await?;
    check_shares(fleet, async |tenant, member| Ok(member.call_binding(bound(tenant, &api).await?).await)).await?;

    let uploads = async || fleet.select("SELECT id FROM journal.outbox WHERE consumer = 'uploads'").await;
    check_shares(fleet, async |_, member| {
        let before = uploads().await?.len();
        let mut upload = Box::pin(silent_upload(&member));
        let begun = eventually("it has begun", async || Ok((uploads().await?.len() > before).then_some(())));
        tokio::select! {
            ended = &mut upload => Ok(Err(ended.refusal())),
            begun = begun => begun.map(|()| Ok(upload)),
        }
    })
    .await
}

#[tokio::test]
async fn an_upload_or_a_reply_that_stalls_is_ended() -> Result<()> {
    let short = [
        (Service::Journal, "service.stall_timeout = '1s'".parse()?),
        (Service::CredentialBroker, "service.reply_timeout = '1s'".parse()?),
    ];
    let fleet = Fleet::with(|options| options.overrides = short.into()).await?;
    let tenant = fleet.new_tenant().await?;
    let api = endless(&fleet).await?;
    let owner = tenant.member("owner");
    let request = bound(&tenant, &api).await?;

    assert_eq!(silent_upload(&owner).await.reason(), Reason::StreamStalled);

    let reply = eventually("a head comes in time", async || Ok(owner.call_binding(request.clone()).await.ok())).await?;
    assert!(reply.bytes().await.refusal().to_string().contains("service.reply_timeout"));
    api.hang();
    assert_eq!(owner.call_binding(request).await.reason(), Reason::ReplyBroken);
    Ok(())
}
