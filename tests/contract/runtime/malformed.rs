//! Each RPC gets variants of a request that would succeed. `CUSTODY_VARIANTS` and `CUSTODY_SEED` choose which.

use std::time::Duration;

use custody_tests::*;
use futures::{StreamExt, TryStreamExt, stream};
use prost_reflect::{DynamicMessage, MethodDescriptor};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use tonic::Code;

use super::{
    cases::{Ask, Expect},
    scene::{Scene, path, start},
};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn no_malformed_or_boundary_request_panics_hangs_or_gets_internal() -> Result<()> {
    let (seed, most) = (knob("CUSTODY_SEED", 1)?, knob("CUSTODY_VARIANTS", 12)?);
    let (fleet, _, methods) = start().await?;

    let trials = stream::iter(methods).map(|method| trial(&fleet, method, seed, most as usize));
    let (counts, faults): (Vec<_>, Vec<_>) = trials.buffer_unordered(2).try_collect().await?;

    let [sent, accepted] = [0, 1].map(|at| counts.iter().map(|count: &[usize; 2]| count[at]).sum::<usize>());
    println!("{sent} requests to {} RPCs, of which {accepted} were accepted", counts.len());
    assert!(faults.iter().all(Vec::is_empty), "with seed {seed}:\n{}", faults.concat().join("\n"));
    assert!(accepted > sent / 20 && accepted < sent, "the variants should pass some checks, and fail others");
    // What was accepted must not trip a job later.
    for service in Service::ALL {
        let log = fleet.log(Process::Service(service, 0))?;
        assert_eq!(Vec::from_iter(log.lines().filter(|line| line.contains(r#""ERROR""#)).take(20)), [""; 0]);
    }
    Ok(())
}

/// How many were sent and accepted, and the faults.
async fn trial(fleet: &Fleet, method: MethodDescriptor, seed: u64, most: usize) -> Result<([usize; 2], Vec<String>)> {
    let scene = Scene::new(fleet, method.clone()).await?;
    let case = scene.case(&scene.right);
    let is_workers = case.roles[0] == "worker" || matches!(case.wrong_member, Expect::NeedsClaim);
    let token =
        is_workers.then(|| if scene.right.claim.is_empty() { "needless".into() } else { scene.right.claim.clone() });
    let (ask, channel) =
        (Ask { token, ..scene.right.clone() }, scene.channel(if is_workers { "worker" } else { case.roles[0] })?);
    let mut variants = mutate::variants(&DynamicMessage::decode(method.input(), &*scene.case(&ask).request)?);
    variants.shuffle(&mut StdRng::seed_from_u64(seed));
    variants.truncate(most);

    let (mut counts, mut faults) = ([variants.len(), 0], Vec::new());
    for (name, request) in variants {
        let answer =
            tokio::time::timeout(PATIENCE, raw::call(channel.clone(), &path(&method), &ask.metadata(), request)).await;
        match answer.map(|answer| answer.map_err(custody_client::Error::from)) {
            Ok(Ok(_)) => counts[1] += 1,
            Ok(Err(error))
                if error.reason().is_some() && ![Code::Internal, Code::DeadlineExceeded].contains(&error.code()) => {}
            Ok(Err(error)) => faults.push(format!("{} with {name}: {:?}: {error}", method.name(), error.code())),
            Err(_) => faults.push(format!("{} with {name} hangs", method.name())),
        }
    }
    Ok((counts, faults))
}
