use custody_tests::{
    memory::{Notes, Project, link, rpb},
    work::{all, rule},
    *,
};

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
