use custody_tests::{memory::*, work::*, *};

#[tokio::test]
async fn each_failure_lowers_a_capabilitys_confidence_and_each_success_raises_it() -> Result<()> {
    let project = Project::shared().await?;
    let work = project.work();
    let mut last = 0.5;
    work.record(tried("build", true, "")).await?;
    for (name, succeeded) in
        [("deploy", false), ("Deploy ", false), ("deploy", true), ("deploy", true), ("deploy", true), ("deploy", false)]
    {
        let now = work.record(tried(name, succeeded, "")).await?.capability.unwrap().confidence;
        assert!(if succeeded { now > last } else { now < last }, "{last} became {now}");
        last = now;
    }

    let found = all(work.capabilities())
        .await?
        .into_iter()
        .map(|one| (one.name, one.success_count, one.failure_count, one.confidence));
    assert_eq!(Vec::from_iter(found), [("build".into(), 1, 0, 2.0 / 3.0), ("deploy".into(), 3, 3, 0.5)]);
    assert_eq!(all(work.experiences("DEPLOY")).await?.len(), 6);
    assert_eq!(all(work.beliefs()).await?, []);
    let other = project.owner.work_on(&project.owner.create_project("Other").await?.id);
    assert_eq!(all(other.capabilities()).await?, []);
    Ok(())
}

#[tokio::test]
async fn an_unapproved_belief_appears_in_no_search_and_no_brief() -> Result<()> {
    let project @ Project { memories, tenant, .. } = &Project::shared().await?;
    let work = project.work();
    let colleague = project.work_of("colleague").await?;
    memories.add(["quokka facts"]).await?;
    for lesson in
        ["Drain the quokka pool first.", "drain the  quokka pool first", "Blame the quokka at kim@example.com"]
    {
        work.record(rpb::Experience { event_sequences: vec![7], ..tried("deploy", false, lesson) }).await?;
    }
    let mut beliefs = all(work.beliefs()).await?;
    beliefs.sort_by_key(|belief| belief.support_count);
    let [wrong, right] = &beliefs[..] else { panic!("{beliefs:?}") };
    assert_eq!((&*wrong.text, right.support_count), ("Blame the quokka at [REDACTED:email]", 2));
    let shown = async || {
        tenant.indexed().await?;
        let everywhere =
            rpb::SearchRequest { query: "quokka".into(), project_id: project.id.clone(), ..Default::default() };
        let hits = (memories.found(ask("quokka", SearchMode::Hybrid)).await?, project.owner.search(everywhere).await?);
        let texts = [format!("{:?}", hits.0), format!("{:?}", hits.1), work.brief("quokka", 0).await?.text];
        anyhow::Ok(texts.map(|text| ["facts", "pool", "Blame"].map(|word| text.contains(word))))
    };
    assert_eq!(shown().await?, [[true, false, false]; 3]);

    let memory = memories.get(&colleague.review(&right.id, Verdict::Approve).await?).await?;
    assert_eq!(work.review(&wrong.id, Verdict::Reject).await?, "");

    assert_eq!(shown().await?, [[true, true, false]; 3]);
    assert_eq!((memory.r#type(), memory.source_event_sequences), (Type::Lesson, vec![7]));
    assert_eq!(work.review(&wrong.id, Verdict::Approve).await.reason(), Reason::BeliefNotFound);
    for lesson in [&right.text, &wrong.text] {
        work.record(tried("deploy", false, lesson)).await?;
    }
    assert_eq!(Vec::from_iter(all(work.beliefs()).await?.into_iter().map(|belief| belief.id)), [&*wrong.id]);
    Ok(())
}

#[tokio::test]
async fn three_attempts_that_agree_become_a_belief_while_most_do() -> Result<()> {
    let work = Project::shared().await?.work();
    let mut seen = Vec::new();
    for succeeded in [false, false, false, true, true, true, true] {
        work.record(tried("deploy", succeeded, "")).await?;
        seen.push(Vec::from_iter(all(work.beliefs()).await?.into_iter().map(|belief| belief.text)).join(" "));
    }
    let fails = |of| format!("deploy tends to fail: 3 of {of} attempts did.");
    assert_eq!(seen, ["", "", &fails(3), &fails(4), &fails(5), "", "deploy tends to work: 4 of 7 attempts did."]);
    Ok(())
}
