//! What goes wrong, and for how long.

use std::time::Duration;

use custody_tests::{postgres::*, *};
use futures::future::try_join_all;
use rand::{
    RngExt,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};

use super::rig::{Rig, STORES, replicas};

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    kind: Kind,
    lasts: Duration,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// The process gets SIGKILL. Valkey keeps nothing on disk, so it comes back empty.
    Kill(Process),
    Stall(Process),
    /// The store's replies are held back and then lost, so a service cannot know whether its commit happened.
    Cut(Process),
    /// The open connections to a store never answer again.
    Silence(Process),
    Failover(Failover),
}

impl Fault {
    /// Draws faults in groups of one or two, which happen together. Every fifteen include each kind. A failover comes
    /// alone.
    pub fn draw(random: &mut StdRng, count: usize) -> Vec<Vec<Self>> {
        let mut kinds = Vec::new();
        let mut groups = Vec::new();
        while kinds.len() < count {
            let mut all =
                Vec::from_iter(Service::ALL.map(|one| Kind::Kill(Process::Service(one, random.random_range(0..2)))));
            all.extend([Process::Postgres, Process::Valkey].map(Kind::Kill));
            all.extend([Process::Postgres, *STORES[1..].choose(random).expect("stores")].map(Kind::Stall));
            all.extend([Process::Postgres, Process::Minio, *STORES.choose(random).expect("stores")].map(Kind::Cut));
            all.push(Kind::Silence(*STORES[1..].choose(random).expect("stores")));
            all.extend([Failover::Silent, Failover::Demoted].map(Kind::Failover));
            all.shuffle(random);
            kinds.extend(all);
        }
        let mut kinds = &kinds[..count];
        while let Some(group) =
            kinds.split_off(..kinds.len().min(random.random_range(1..=2))).filter(|one| !one.is_empty())
        {
            // Some outlast the callers' and the services' timeouts.
            let longest = if random.random_bool(0.1) { 15_000 } else { 1500 };
            let fault =
                |kind: &Kind| Self { kind: *kind, lasts: Duration::from_millis(random.random_range(100..longest)) };
            let faults = Vec::from_iter(group.iter().map(fault));
            groups.extend(faults.chunk_by(|one, next| !one.is_failover() && !next.is_failover()).map(Vec::from));
        }
        groups
    }

    pub fn is_failover(&self) -> bool {
        matches!(self.kind, Kind::Failover(_))
    }

    async fn inflict(&self, rig: &Rig) -> Result<Option<OtherPostgres>> {
        let link = |store| &rig.links[STORES.iter().position(|one| *one == store).expect("a store")];
        match self.kind {
            Kind::Kill(process) => rig.fleet.kill(process).await?,
            Kind::Stall(store) => link(store).set(LinkState::Stalled),
            Kind::Cut(store) => {
                link(store).set(LinkState::Deaf);
                tokio::time::sleep(Duration::from_millis(300)).await;
                link(store).set(LinkState::Cut);
            }
            Kind::Silence(store) => link(store).silence(),
            Kind::Failover(kind) => return rig.fleet.fail_over(link(Process::Postgres), kind).await,
        }
        tokio::time::sleep(self.lasts).await;
        Ok(None)
    }
}

/// Inflicts the faults, and returns once all are repaired. A service that was not killed must still be running. An old
/// primary keeps running as a standby until the result is dropped.
pub async fn inflict(rig: &Rig, together: &[Fault]) -> Result<Vec<Option<OtherPostgres>>> {
    let demoted = try_join_all(together.iter().map(|fault| fault.inflict(rig))).await?;
    rig.links.iter().for_each(|link| link.set(LinkState::Open));
    let killed =
        together.iter().filter_map(|fault| if let Kind::Kill(process) = fault.kind { Some(process) } else { None });
    rig.fleet.start_together(&Vec::from_iter(killed)).await?;
    let ended = replicas().into_iter().find(|replica| rig.fleet.pid(*replica).is_none());
    anyhow::ensure!(ended.is_none(), "{ended:?} ended by itself");
    Ok(demoted)
}
