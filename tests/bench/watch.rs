//! Delivery to 5,000 open watches, beside one watcher who reads nothing.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use custody_tests::{Chats, Fleet, Member, RETRIEVAL, entry, pb};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};

use crate::{
    load,
    report::{Targets, heading, median, milliseconds, percentile, row},
};

const CHATS: usize = 2500;
const WATCHES_EACH: usize = 2;
const APPENDS: usize = 1000;
const PAUSE: Duration = Duration::from_millis(20);
/// How much is left unread, which is more than the journal may hold in memory.
const UNREAD_MIB: usize = 300;

pub async fn run() -> Result<()> {
    let fleet = Fleet::own().await?;
    fleet.stop(RETRIEVAL).await?;
    let tenant = fleet.new_tenant().await?;
    let speakers = load::speakers(&tenant, CHATS / 10, 10).await?;
    let chats =
        Vec::from_iter(speakers.iter().flat_map(|(member, chats)| chats.iter().map(move |chat| (member, chat))));
    let mut appends = Vec::new();
    for (member, chat) in &chats[..APPENDS] {
        appends.push(milliseconds(load::append(member, chat, 0, 1)).await?);
        tokio::time::sleep(PAUSE).await;
    }

    // On the connection that the other watches share.
    let idler = tenant.admin();
    let unread = tenant.admin().chat(&[]).await?;
    let _never_read = watch(&idler, &unread).await?;
    for _ in 0..UNREAD_MIB {
        idler.append(&unread, [entry::message(&"words ".repeat((1 << 20) / 6))]).await?;
    }
    fleet.sql("CHECKPOINT").await?;
    let open = chats.iter().map(|(member, chat)| try_join_all((0..WATCHES_EACH).map(|_| watch(member, chat))));
    let mut watches: Vec<_> = stream::iter(open).buffered(8).try_collect().await?;

    let mut deliveries = Vec::new();
    for ((member, chat), watches) in chats.iter().zip(&mut watches).take(APPENDS) {
        let sent = Instant::now();
        let delivered = try_join_all(watches.iter_mut().map(async |watch| {
            while watch.message().await?.context("a watch ended")?.entries.is_empty() {}
            anyhow::Ok(sent.elapsed().as_secs_f64() * 1000.0)
        }));
        deliveries.extend(tokio::try_join!(load::append(member, chat, 1, 1), delivered)?.1);
        tokio::time::sleep(PAUSE).await;
    }

    let append = median(appends.into_iter());
    let mut targets = Targets::default();
    let [usual, slow] = [50, 99].map(|percent| percentile(deliveries.iter().copied(), percent));
    heading(
        "From the start of an append to its delivery, 5,000 watches",
        &["delivery", "an append", "ratio", "at most"],
    );
    row("median, ms", &[usual, append, usual / append]);
    targets.print("99th percentile, ms", &[slow, append], slow / append, 10.0);
    targets.print_peaks(&fleet, &format!("Memory, with {UNREAD_MIB} MiB unread"), 256.0)?;
    targets.check()
}

async fn watch(member: &Member, chat: &str) -> Result<tonic::Streaming<pb::WatchEntriesResponse>> {
    let request = pb::WatchEntriesRequest { conversation_id: chat.into(), after_sequence: None, ..Default::default() };
    Ok(member.entries().watch_entries(request).await?.into_inner())
}
