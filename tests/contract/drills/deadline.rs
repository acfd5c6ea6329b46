use std::time::Duration;

use custody_tests::{entry::*, *};
use tonic::{Code, Request};

fn within<T>(timeout: Duration, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.set_timeout(timeout);
    request
}

#[tokio::test]
async fn a_request_cancelled_by_its_deadline_leaves_no_transaction_or_tenant_on_its_connection() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "database.connections = 1").await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&[]).await?;
    // The relay claims outbox rows outside any tenant's transaction, on the one pooled connection.
    // This notes what that connection's setting is at each claim, and at each insert.
    fleet
        .sql(
            "CREATE TABLE public.seen (operation text, tenant text);
             CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
                 INSERT INTO public.seen VALUES (TG_OP, coalesce(current_setting('custody.tenant', true), ''));
                 RETURN NULL;
             END $$;
             CREATE TRIGGER note AFTER INSERT ON journal.outbox EXECUTE FUNCTION public.note();
             GRANT INSERT ON public.seen TO custody_journal;
             ALTER FUNCTION journal.claim_outbox RENAME TO claim_unseen;
             CREATE FUNCTION journal.claim_outbox(text, bigint, float8, uuid, uuid[]) RETURNS SETOF journal.outbox LANGUAGE sql AS $$
                 INSERT INTO public.seen VALUES ('claim', coalesce(current_setting('custody.tenant', true), ''));
                 SELECT * FROM journal.claim_unseen($1, $2, $3, $4, $5)
             $$",
        )
        .await?;
    owner.rename_conversation(&chat, "Kept").await?;
    let hold = fleet.hold_chat(&chat).await?;

    // The next request's own rollback would hide a leak, so this looks after every one.
    let settled = async |refusal: custody_client::Error| {
        assert!(matches!(refusal.code(), Code::DeadlineExceeded | Code::Cancelled), "{refusal:?}");
        let open = "SELECT pid FROM pg_stat_activity WHERE usename = 'custody_journal' AND state <> 'idle'";
        eventually("no transaction is open", async || Ok(fleet.select(open).await?.is_empty().then_some(()))).await
    };
    // Short deadlines fall at every step of a request, and the last while it waits for the lock.
    for micros in (100..10_000).step_by(200).chain([300_000]) {
        let timeout = Duration::from_micros(micros);
        let rename =
            pb::RenameConversationRequest { conversation_id: chat.clone(), title: "Lost".into(), ..Default::default() };
        settled(owner.conversations().rename_conversation(within(timeout, rename)).await.refusal()).await?;
        settled(owner.entries().append_entries(within(timeout, append(&chat, [message("lost")]))).await.refusal())
            .await?;
    }

    let claims = "SELECT tenant FROM public.seen WHERE operation = 'claim'";
    let so_far = fleet.select(claims).await?.len();
    eventually("the connection is used again", async || Ok((fleet.select(claims).await?.len() > so_far).then_some(())))
        .await?;
    assert!(fleet.select(claims).await?.iter().all(String::is_empty));
    assert_eq!(fleet.select("SELECT tenant FROM public.seen WHERE operation = 'INSERT'").await?, [tenant.id]);
    hold.commit().await?;
    let conversation = owner.get_conversation(&chat).await?;
    assert_eq!((conversation.title.as_str(), conversation.head), ("Kept", 0));
    Ok(())
}

#[tokio::test]
async fn a_call_with_no_deadline_gets_the_default() -> Result<()> {
    let fleet = Fleet::overriding(Service::Journal, "limits.default_deadline = '300ms'").await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    let _hold = fleet.hold_chat(&chat).await?;

    assert_eq!(
        owner.entries().append_entries(append(&chat, [message("stuck")])).await.reason(),
        Reason::DeadlineExceeded
    );
    Ok(())
}
