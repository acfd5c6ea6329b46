use custody_proto::sandbox_snapshot::v1::{CopySnapshotRequest, SaveHeader, SnapshotSelector};
use custody_tests::{
    memory::{Notes, Project, link, rpb},
    work::{all, rule},
    *,
};

use super::pocket::{self, Pocket};

#[tokio::test]
async fn repeating_a_removal_that_found_nothing_removes_nothing_made_since() -> Result<()> {
    let project @ Project { owner, memories, id, .. } = &Project::shared().await?;
    let [one, other] = memories.add(["one", "other"]).await?;
    let request_id = run::new_id();
    let scope = Some(pb::AgentRuleScope { scope: Some(project.scope()) });
    let of_rule = pb::DeleteAgentRuleRequest { request_id: request_id.clone(), scope, name: "tests".into() };
    let of_link = rpb::DeleteMemoryLinkRequest { request_id, scope: memories.scope(), link: Some(link(&one, &other)) };
    let remove = async || {
        let rule = owner.agent_rules().delete_agent_rule(of_rule.clone()).await?.into_inner();
        anyhow::Ok([rule.deleted, owner.memories().delete_memory_link(of_link.clone()).await?.into_inner().deleted])
    };
    assert_eq!(remove().await?, [false; 2]);
    owner.put_agent_rule(project.scope(), rule("tests", "run them")).await?;
    memories.link(link(&one, &other)).await?;

    assert_eq!(remove().await?, [false; 2]);

    assert_eq!([owner.resolve_agent_rules(id, "").await?.rules.len(), all(memories.links(None)).await?.len()], [1, 1]);
    Ok(())
}

#[tokio::test]
async fn repeating_a_removal_of_state_or_a_rating_leaves_what_was_written_since() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    let of_state = pb::DeleteStateSpaceRequest { request_id: run::new_id(), space: Some(pocket::space(&chat)) };
    let of_rating = pb::RateAnswerRequest {
        request_id: run::new_id(),
        conversation_id: chat.clone(),
        sequence: 1,
        ..Default::default()
    };
    let remove = async || {
        owner.state().delete_state_space(of_state.clone()).await?;
        owner.ratings().rate_answer(of_rating.clone()).await
    };
    remove().await?;
    assert_eq!(Pocket::fill(&owner, &chat).await?.answer, 1);

    remove().await?;

    assert_eq!(owner.read_state(pocket::read(&chat)).await?.records.len(), 2);
    assert_eq!(all(owner.list_ratings(&chat)).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn repeating_a_fork_a_copy_or_a_conditional_write_gives_the_first_result() -> Result<()> {
    let sandbox @ Sandbox { owner, chat, .. } = &Sandbox::new(Fleet::shared().await?).await?;
    sandbox.write("file", "quokka")?;
    sandbox.save().await?;
    let fork =
        pb::ForkConversationRequest { request_id: run::new_id(), external_id: "fork".into(), ..pocket::fork(chat) };
    let put = pb::StatePut { expected_version: Some(0), ..state::put("step", "one") };
    let write = pb::WriteStateRequest { request_id: run::new_id(), ..pocket::write(chat, [put]) };
    let request_id = run::new_id();
    let send = async || {
        let conversation_id = owner.fork_conversation(fork.clone()).await?.id;
        let copy = CopySnapshotRequest {
            snapshot: Some(SnapshotSelector { conversation_id: chat.clone(), choice: None }),
            header: Some(SaveHeader {
                request_id: request_id.clone(),
                conversation_id: conversation_id.clone(),
                ..Default::default()
            }),
        };
        let copied = owner.snapshots().copy_snapshot(copy).await?.into_inner().snapshot.unwrap().id;
        anyhow::Ok((conversation_id, copied, owner.write_state(write.clone()).await?))
    };
    let first = send().await?;

    assert_eq!(send().await?, first);

    assert_eq!(all(owner.list_conversations()).await?.len(), 2);
    assert_eq!(all(owner.workspace(&first.0).list_snapshots()).await?.len(), 1);
    assert_eq!(owner.read_state(pocket::read(chat)).await?.version, 1);
    let other = pb::WriteStateRequest { puts: vec![state::put("step", "two")], ..write.clone() };
    assert_eq!(owner.write_state(other).await.reason(), Reason::RequestIdReused);
    Ok(())
}
