//! The journal's memory for a small file and the largest, and what a call costs as the Library grows.

use std::time::Instant;

use anyhow::{Result, ensure};
use custody_proto::{journal::v1::ListItemsRequest, retrieval::v1::SearchRequest};
use custody_tests::{Chats, Fleet, JOURNAL, Role, library::*, run::Kind};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::io::AsyncReadExt;

use crate::report::{Targets, heading, median, milliseconds, peak_bytes};

const MIB: u64 = 1 << 20;
const COUNTS: [usize; 2] = [500, 5000];
const GUESTS: usize = 9;
const ROUNDS: usize = 100;

pub async fn run() -> Result<()> {
    let mut targets = Targets::default();
    let [small, large] = [transfer(32 * MIB).await?, transfer(256 * MIB).await?];
    heading("One file, up and down", &["32 MiB", "256 MiB", "ratio", "at most"]);
    for (at, (name, most)) in
        [("upload, s", 12.0), ("download, s", 12.0), ("the journal's peak, MiB", 1.5)].into_iter().enumerate()
    {
        targets.print(name, &[small[at], large[at]], large[at] / small[at], most);
    }

    let [few, many] = [calls(COUNTS[0]).await?, calls(COUNTS[1]).await?];
    heading(
        &format!("Documents in the corpus, and as many private ones; median of {ROUNDS}"),
        &["500", "5,000", "ratio", "at most"],
    );
    let rows = [
        ("upload and index all, s", 12.0),
        ("get one, ms", 1.5),
        ("search one, ms", 1.5),
        ("search all, ms", 12.0),
        ("search as a room of 10, ms", 12.0),
    ];
    for (at, (name, most)) in rows.into_iter().enumerate() {
        targets.print(name, &[few[at], many[at]], many[at] / few[at], most);
    }
    targets.check()
}

/// Times the first page of the Library. One document in four is the member's own, one in four is in the corpus, one in
/// four is shared with the member, and the rest are another's. They are copies of four uploads, made by SQL.
pub async fn first_page() -> Result<()> {
    let fleet = Fleet::own().await?;
    let mut readers = Vec::new();
    for count in [500, 50_000] {
        let tenant = fleet.new_tenant().await?;
        let [reader, other] = [tenant.member("reader"), tenant.admin()];
        reader.document("own.txt", "a note").await?;
        other.document("private.txt", "a note").await?;
        for who in [Who::Corpus(true), member("reader")] {
            other.share_item(&other.document("shared.txt", "a note").await?.id, who).await?;
        }
        let copy = |table: &str, item: &str, changed: &str| {
            format!(
                "INSERT INTO journal.{table} SELECT copy.* FROM journal.{table} t, generate_series(2, {}) n,
                 jsonb_populate_record(t, jsonb_build_object('{item}', md5(t.{item}::text || n)::uuid, {changed})) copy
                 WHERE t.tenant_id = '{}';",
                count / 3 + 1,
                tenant.id
            )
        };
        let items = copy("items", "id", "'create_time', t.create_time - n * interval '1s'");
        let others = ["versions", "shares"].map(|table| copy(table, "item_id", "'id', gen_random_uuid()"));
        fleet.sql(&[items, others.concat()].concat()).await?;
        readers.push(reader);
    }
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..2 * ROUNDS {
        for (reader, times) in readers.iter().zip(&mut times) {
            let list = async {
                let page =
                    reader.library().list_items(ListItemsRequest { page_size: 50, ..Default::default() }).await?;
                ensure!(page.get_ref().items.len() == 50, "a page fell short");
                Ok(())
            };
            times.push(milliseconds(list).await?);
        }
    }
    let [few, many] = times.map(|times| median(times.into_iter()));
    let mut targets = Targets::default();
    heading(
        "The Library's first page, by the documents that the member may read",
        &["500", "50,000", "ratio", "at most"],
    );
    targets.print("median, ms", &[few, many], many / few, 1.5);
    targets.check()
}

async fn transfer(size: u64) -> Result<[f64; 3]> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.admin();
    let started = Instant::now();
    let item = owner.upload_item(header(Kind::Artifact, "file"), tokio::io::repeat(7).take(size)).await?;
    let upload = started.elapsed();
    let started = Instant::now();
    let pieces = owner.download_item(&item.id).await?.data;
    ensure!(pieces.try_fold(0, async |sum, piece| Ok(sum + piece.len() as u64)).await? == size);
    Ok([upload.as_secs_f64(), started.elapsed().as_secs_f64(), (peak_bytes(&fleet, JOURNAL)? / MIB) as f64])
}

/// Times the Library's calls. The search is by keyword, for a word that one document in a hundred has.
async fn calls(count: usize) -> Result<[f64; 5]> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let started = Instant::now();
    let owner = tenant.admin();
    let add = async |number: usize| {
        let text = format!("Note {number} is about topic{} and little else.", number / 2 % 100);
        let item = owner.upload_item(header(Kind::Document, "note.txt"), text.as_bytes()).await?;
        if number.is_multiple_of(2) {
            owner.share_item(&item.id, Who::Corpus(true)).await?;
        }
        Result::<_>::Ok(item.id)
    };
    let ids: Vec<_> = stream::iter(0..2 * count).map(add).buffered(4).try_collect().await?;
    // It gives up after a while, which so many documents can take.
    for _ in 0..10 {
        if tenant.indexed().await.is_ok() {
            break;
        }
    }
    tenant.indexed().await?;
    let indexing = started.elapsed().as_secs_f64();
    let room = owner.chat(&[]).await?;
    for guest in 0..GUESTS {
        owner.share_conversation(&room, &format!("guest {guest}"), Role::Viewer).await?;
    }

    let mut rounds = Vec::new();
    for (round, id) in ids.iter().take(ROUNDS).enumerate() {
        let all = SearchRequest { limit: 10, ..query(&format!("topic{}", round / 2)) };
        let search = async |request| {
            ensure!(!owner.search(request).await?.hits.is_empty());
            Ok(())
        };
        rounds.push([
            milliseconds(owner.get_item(id)).await?,
            milliseconds(search(SearchRequest { document_id: id.clone(), ..all.clone() })).await?,
            milliseconds(search(all.clone())).await?,
            milliseconds(search(SearchRequest { room_id: room.clone(), ..all })).await?,
        ]);
    }
    let [get, one, all, as_room] = [0, 1, 2, 3].map(|at| median(rounds.iter().map(|round| round[at])));
    Ok([indexing, get, one, all, as_room])
}
