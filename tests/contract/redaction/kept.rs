//! Personal kinds that a project's owner, or a member, chooses to keep.

use custody_tests::{
    memory::*,
    work::{Kind, event, words},
    *,
};
use futures::TryStreamExt;

use super::{change, kinds};

const SAID: &str = "db at host 203.0.113.7, ask kim@example.com, password=hunter22";
const REDACTED: &str = "db at host [REDACTED:ip], ask [REDACTED:email], password=[REDACTED:secret]";
const KEPT: &str = "db at host 203.0.113.7, ask [REDACTED:email], password=[REDACTED:secret]";

fn ip() -> Vec<String> {
    vec!["ip".into()]
}

async fn saved(memories: &Memories, number: u8) -> Result<String> {
    Ok(memories.save(note(&format!("{number} {SAID}"))).await?.text[2..].to_owned())
}

#[tokio::test]
async fn a_project_keeps_a_kind_only_while_the_tenant_allows_it_and_its_owner_chooses_it() -> Result<()> {
    let project = Project::shared().await?;
    let Project { tenant, owner, id, memories } = &project;
    owner.add_project_member(id, "guest").await?;
    assert_eq!(owner.set_kept_kinds(Some(id), ip()).await.reason(), Reason::FieldInvalid);
    change(tenant, |policy| policy.keepable = kinds(&["ip", "email"])).await?;
    assert_eq!(tenant.member("guest").set_kept_kinds(Some(id), ip()).await.reason(), Reason::NotTheOwner);
    assert_eq!(saved(memories, 1).await?, REDACTED);

    owner.set_kept_kinds(Some(id), ip()).await?;

    let shown = tenant.member("guest").get_kept_kinds(Some(id)).await?;
    assert_eq!((shown.kinds, shown.keepable), (ip(), vec!["email".into(), "ip".into()]));
    assert_eq!(saved(memories, 2).await?, KEPT);
    project.work().log(vec![event(Kind::Decision, SAID)]).await?;
    assert_eq!(words(&project.work().state().await?.state.unwrap().decisions), [KEPT]);
    assert_eq!(saved(&owner.own_memories(), 3).await?, REDACTED);
    assert_eq!(saved(&owner.project_memories(&owner.create_project("Other").await?.id), 4).await?, REDACTED);

    // A later policy that still allows the kind finds nothing to change.
    let apply = async || Fleet::shared().await?.run(&["redaction", "--tenant", &tenant.name, "apply"]).await;
    let flagged = async || tenant.admin().preview_journal_redaction().try_collect::<Vec<_>>().await;
    let has_ip = async || Result::<_>::Ok(memories.texts(State::Active).await?.concat().contains("203.0.113.7"));
    change(tenant, |policy| policy.keepable = kinds(&["ip"])).await?;
    apply().await?;
    assert_eq!((has_ip().await?, flagged().await?.len()), (true, 0));

    change(tenant, |policy| policy.keepable = None).await?;
    assert_eq!(saved(memories, 5).await?, REDACTED);
    assert_eq!(owner.get_kept_kinds(Some(id)).await?, Default::default());
    apply().await?;
    assert_eq!((has_ip().await?, flagged().await?.len()), (false, 1));
    Ok(())
}

#[tokio::test]
async fn a_member_keeps_a_kind_in_their_own_memories_and_never_a_credential() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { tenant, owner, memories, .. } = Project::shared().await?;
    let run = async |line: &str| {
        fleet.run(&Vec::from_iter(["redaction", "--tenant", &tenant.name].into_iter().chain(line.split(' ')))).await
    };
    assert!(change(&tenant, |policy| policy.keepable = kinds(&["secret"])).await.is_err());
    run("set --keepable all").await?;
    assert_eq!(owner.set_kept_kinds(None, vec!["secret".into()]).await.reason(), Reason::FieldInvalid);

    run("keep ip --own --as owner").await?;

    assert_eq!(saved(&owner.own_memories(), 1).await?, KEPT);
    assert_eq!(saved(&memories, 2).await?, REDACTED);
    assert_eq!(saved(&tenant.member("guest").own_memories(), 3).await?, REDACTED);
    run("keep none --own --as owner").await?;
    assert_eq!(saved(&owner.own_memories(), 4).await?, REDACTED);
    Ok(())
}
