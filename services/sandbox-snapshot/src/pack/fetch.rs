//! Reads chunks' frames. It takes no lock, so it looks a chunk up again if a collector has moved it meanwhile.

use std::collections::{BTreeMap, HashMap};

use custody_runtime::{Result, store::sql};
use futures::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::{PackId, checksum};
use crate::{
    Snapshots,
    snapshot::{self, Choice, Snapshot},
    workspace::Workspace,
};

const PACKS_AT_ONCE: usize = 4;

/// A row of `chunks`.
#[derive(Clone)]
pub struct Place {
    pub hash: Vec<u8>,
    pub size: i32,
    pub pack_id: Uuid,
    pub start: i32,
    pub length: i32,
    pub checksum: i64,
    pub damaged: bool,
}

/// Each chunk's size and frame, by its hash. A damaged chunk is left out.
pub type Frames = HashMap<Vec<u8>, (u32, Vec<u8>)>;

pub async fn fetch(service: &Snapshots, snapshot: &Snapshot, mut hashes: Vec<Vec<u8>>) -> Result<Frames> {
    hashes.sort_unstable();
    hashes.dedup();
    let mut frames = Frames::new();
    let mut failed_in = HashMap::new();
    let mut damaged = Vec::new();
    let mut mended = Vec::new();
    while !hashes.is_empty() {
        let mut by_pack = BTreeMap::<_, Vec<_>>::new();
        for place in locate(service, snapshot, &std::mem::take(&mut hashes)).await? {
            if failed_in.get(&place.hash) == Some(&place.pack_id) {
                damaged.push(place);
            } else {
                by_pack.entry(place.pack_id).or_default().push(place);
            }
        }
        let reads =
            by_pack.into_iter().map(|(id, places)| read(service, PackId { workspace: snapshot.workspace, id }, places));
        let mut reads = stream::iter(Vec::from_iter(reads)).buffer_unordered(PACKS_AT_ONCE);
        while let Some(read) = reads.try_next().await? {
            for (place, frame) in read {
                let Some(frame) = frame.filter(|frame| checksum(frame) == place.checksum) else {
                    failed_in.insert(place.hash.clone(), place.pack_id);
                    hashes.push(place.hash);
                    continue;
                };
                mended.extend(place.damaged.then(|| place.clone()));
                frames.insert(place.hash, (place.size as u32, frame));
            }
        }
    }
    mark(service, snapshot.workspace, &damaged, true).await?;
    mark(service, snapshot.workspace, &mended, false).await?;
    Ok(frames)
}

/// Reads the bytes at each place in a pack, without checking them.
pub async fn read(service: &Snapshots, pack: PackId, places: Vec<Place>) -> Result<Vec<(Place, Option<Vec<u8>>)>> {
    let ranges: Vec<_> = places.iter().map(|place| place.start as u64..(place.start + place.length) as u64).collect();
    let frames = service.objects.read(&pack.key(), &ranges).await?;
    Ok(places.into_iter().zip(frames).collect())
}

async fn locate(service: &Snapshots, snapshot: &Snapshot, hashes: &[Vec<u8>]) -> Result<Vec<Place>> {
    let mut tx = snapshot.workspace.begin(&service.db).await?;
    let places = sql::query_as!(
        Place,
        "SELECT c.hash, c.size, c.pack_id, c.start, c.length, c.checksum, c.damaged
         FROM unnest($2::bytea[]) AS wanted (hash),
              LATERAL (SELECT * FROM sandbox_snapshot.chunks WHERE workspace_id = $1 AND hash = wanted.hash LIMIT 1) c",
        snapshot.workspace.id,
        hashes,
    );
    let places = places.fetch_all(&mut *tx).await?;
    // The snapshot is looked up after its chunks, so that chunks which were removed with it are not taken for damage.
    snapshot::find(&mut tx, snapshot.workspace, Choice::Id(snapshot.id)).await?.ok_or_else(snapshot::not_found)?;
    Ok(places)
}

/// Marks chunks as damaged or as sound. It skips a chunk that has moved to another pack since it was read.
pub async fn mark(service: &Snapshots, workspace: Workspace, places: &[Place], damaged: bool) -> Result<()> {
    if places.is_empty() {
        return Ok(());
    }
    if damaged {
        let packs = BTreeMap::from_iter(places.iter().map(|place| (place.pack_id, ())));
        packs.keys().for_each(|pack| tracing::error!(workspace = %workspace.id, %pack, "a pack is damaged or missing"));
        crate::counters::DAMAGED_READS.add(places.len() as u64);
    }
    let (hashes, packs): (Vec<_>, Vec<_>) = places.iter().map(|place| (place.hash.clone(), place.pack_id)).unzip();
    let mut tx = workspace.lock(&service.db).await?;
    sql::query!(
        "UPDATE sandbox_snapshot.chunks c SET damaged = $4
         FROM unnest($2::bytea[], $3::uuid[]) AS seen (hash, pack_id)
         WHERE c.workspace_id = $1 AND c.hash = seen.hash AND c.pack_id = seen.pack_id",
        workspace.id,
        &hashes,
        &packs,
        damaged,
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await
}
