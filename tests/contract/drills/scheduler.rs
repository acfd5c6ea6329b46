use std::collections::HashSet;

use custody_local_fleet::Workload;
use custody_tests::{run::*, *};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};

const TASKS: usize = 1000;

#[tokio::test]
async fn three_replicas_make_one_occurrence_for_each_of_a_thousand_tasks_through_kill_9() -> Result<()> {
    let fleet = Fleet::own().await?;
    let room @ Room { owner, chat, .. } = &Room::new(&fleet).await?;
    let replicas = [0, 1, 2].map(|number| Process::Service(Service::Journal, number));
    fleet.start(replicas[1]).await?;
    fleet.start(replicas[2]).await?;
    stream::iter(0..TASKS).map(|_| owner.create_task(task(chat))).buffer_unordered(8).try_collect::<Vec<_>>().await?;
    assert_eq!(
        owner
            .tasks()
            .create_task(pb::CreateTaskRequest { request_id: new_id(), task: Some(task(chat)) })
            .await
            .reason(),
        Reason::QuotaExceeded
    );

    // Each replica stops in the middle of a transaction that has made a run, and two die there.
    let mut hold = fleet.hold("LOCK journal.occurrences").await?;
    fleet.sql("UPDATE journal.tasks SET next_time = now()").await?;
    hold.blocks(3).await?;
    fleet.kill(replicas[0]).await?;
    fleet.kill(replicas[1]).await?;
    hold.commit().await?;
    fleet.start(replicas[0]).await?;
    fleet.kill(replicas[2]).await?;
    fleet.start(replicas[1]).await?;
    fleet.start(replicas[2]).await?;

    let waiting = "SELECT count(*) FROM journal.tasks WHERE next_time IS NOT NULL";
    eventually("every task has come due", async || Ok((fleet.select(waiting).await? == ["0"]).then_some(()))).await?;
    let counts = "SELECT unnest(ARRAY[count(*), count(DISTINCT task_id), count(DISTINCT run_id), (SELECT count(*) FROM journal.runs)])
                  FROM journal.occurrences";
    assert_eq!(fleet.select(counts).await?, ["1000"; 4]);

    let work = async || {
        let mut claimed = Vec::new();
        while let Some(claim) = room.claim_next().await? {
            claimed.push(run_of(&claim).id);
        }
        anyhow::Ok(claimed)
    };
    let claimed = try_join_all((0..8).map(|_| work())).await?.concat();
    assert_eq!((claimed.len(), HashSet::<_>::from_iter(&claimed).len()), (TASKS, TASKS));
    Ok(())
}

#[tokio::test]
async fn a_worker_is_given_the_longest_waiting_run_of_the_tenants_that_it_serves() -> Result<()> {
    let confined = Workload::new("confined", "worker", &["served", "not-yet-made"]);
    let fleet = Fleet::with(|options| options.workloads.push(confined)).await?;
    let mut runs = Vec::new();
    for name in ["first", "second", "served"] {
        let member = fleet.tenant_named(name).await?.admin();
        let without_a_chat = pb::Task { conversation_id: String::new(), grant: None, ..task("") };
        runs.push(member.run_task(&member.create_task(without_a_chat).await?.id).await?.run_id);
    }
    let next = async |identity| {
        anyhow::Ok(fleet.client(identity)?.worker().claim_next_run(None, LEASE).await?.map(|claim| run_of(&claim).id))
    };

    assert_eq!([next("confined").await?, next("confined").await?], [Some(runs[2].clone()), None]);
    let request = pb::ClaimNextRunRequest { request_id: new_id(), ..Default::default() };
    for _repeat in 0..2 {
        let claim = fleet
            .client("worker")?
            .worker()
            .claims()
            .claim_next_run(request.clone())
            .await?
            .into_inner()
            .claim
            .unwrap();
        assert_eq!((&*claim.tenant, &claim.run.unwrap().id), ("first", &runs[0]));
    }
    assert_eq!([next("worker").await?, next("worker").await?], [Some(runs[1].clone()), None]);
    Ok(())
}
