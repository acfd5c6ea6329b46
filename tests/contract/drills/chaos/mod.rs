//! A seeded mix of work on two replicas of each service while faults come and go, and then a check of what the fleet
//! promised, and a restore. `make drill` runs it alone, with more faults.

mod faults;
mod forks;
mod history;
mod plant;
mod promises;
mod restore;
mod rig;
mod state;
mod workload;

use custody_tests::*;
use rand::{SeedableRng, rngs::StdRng};

use self::{faults::Fault, history::History, promises::Promise, restore::Backup, rig::Rig};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_promise_breaks_under_faults_and_the_checker_catches_a_planted_breach_of_each() -> Result<()> {
    let seed = knob("CUSTODY_SEED", 1)?;
    let count = knob("CUSTODY_FAULTS", 15)?;
    let rig = Rig::start().await?;
    let history = History::default();
    let faults = Fault::draw(&mut StdRng::seed_from_u64(seed), count as usize);
    let backup = Backup::make(&rig, faults.len()).await?;

    let disturb = async {
        history.shows_progress().await?;
        for (at, together) in faults.iter().enumerate() {
            if at == faults.len() / 2 {
                let signed = async || {
                    Ok(rig.tenant.governance().get_checkpoint().await.ok().filter(|one| !one.checkpoint.is_empty()))
                };
                history.checkpoint.replace(eventually("there is a checkpoint", signed).await?.checkpoint);
            }
            println!("{together:?}");
            backup.take_away(at).await?;
            history.deleted_memories.update(|count| count + 1);
            let _demoted = faults::inflict(&rig, together).await?;
            history.shows_progress().await?;
        }
        history.end();
        anyhow::Ok(())
    };
    tokio::try_join!(disturb, workload::run(&rig, &history, seed))?;
    println!("seed {seed}, {count} faults: {history}");
    assert!(rig.links.iter().all(Link::has_been_used), "a store was reached around its link");
    for way in history::WAYS {
        assert!(history.reads.borrow().iter().any(|read| read.way == way && read.succeeded), "{way:?} never succeeded");
    }

    for promise in Promise::ALL {
        assert_eq!(promise.breaches(&rig, &history).await?, [""; 0], "{promise:?}, with seed {seed}");
    }
    let writes = Backup::writes(&rig).await?;
    for plant in plant::ALL {
        let promise = plant.commit(&rig, &history).await?;
        let breaches = promise.breaches(&rig, &history).await?;
        assert!(breaches.iter().any(|breach| breach.contains(plant.sign())), "{plant:?} gave only {breaches:?}");
    }
    backup.restore_and_check(&rig, &writes).await
}
