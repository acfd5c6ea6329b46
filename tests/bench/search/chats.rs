//! Many short chats: what a keyword search of them all costs, and the disk that they take.

use anyhow::{Result, ensure};
use custody_proto::retrieval::v1::{SearchMode, SearchRequest};
use custody_tests::{Chats, Fleet, Member, Tenant, entry::message};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Locomo, indexed};
use crate::report::{Targets, heading, median, milliseconds, row};

const FEW: usize = 20;
const MANY: usize = 2000;
const MESSAGES: usize = 10;

pub async fn run() -> Result<()> {
    let Some(locomo) = Locomo::read("chats")? else { return Ok(()) };
    let texts = locomo.texts(MANY * MESSAGES, 2);
    let mut targets = Targets::default();

    let fleet = Fleet::own().await?;
    let (_, by_keyword, passing) = fill(&fleet, &texts).await?;
    drop(fleet);
    let fleet = Fleet::with(|options| options.model = true).await?;
    let (tenant, with_model, _) = fill(&fleet, &texts).await?;
    let members = [tenant.member("has few"), tenant.member("has many")];
    chat_in(&members[0], &texts[..FEW * MESSAGES]).await?;
    indexed(&tenant).await?;

    let long = |at: usize| {
        let text = locomo.messages[at..].iter().take(30).cloned().collect::<Vec<_>>().join(" ");
        text[..text.floor_char_boundary(1000)].to_owned()
    };
    let long = Vec::from_iter((0..locomo.queries.len()).map(long));
    heading("A search of all a member's chats, median ms", &["20", "2,000", "ratio", "at most"]);
    for (name, queries, most) in [("by keyword", &locomo.queries, 4.0), ("the same, for 1,000 bytes", &long, 10.0)] {
        let [few, many] = time(&members, queries, SearchMode::Keyword).await?;
        targets.print(name, &[few, many], many / few, most);
    }
    let [few, many] = time(&members, &locomo.queries, SearchMode::Hybrid).await?;
    row("hybrid", &[few, many, many / few]);

    let bytes = texts.iter().map(String::len).sum::<usize>() as f64;
    heading(&format!("Disk, for messages of {:.0} bytes", bytes / texts.len() as f64), &["bytes", "at most"]);
    targets.print("for a byte, by keyword", &[], by_keyword / bytes, 12.0);
    row("request ids and queues, too", &[(by_keyword + passing) / bytes]);
    targets.print("the model's, for a message", &[], (with_model - by_keyword) / texts.len() as f64, 4000.0);
    targets.check()
}

/// Gives a member of a new tenant the texts as chats. Returns the tenant, the bytes by which the database grew for good, and
/// those by which request ids and queues grew, whose room is used again.
async fn fill(fleet: &Fleet, texts: &[String]) -> Result<(Tenant, f64, f64)> {
    let sizes = async || {
        let passing = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relname IN ('requests', 'outbox')";
        let all: f64 = fleet.select("SELECT pg_database_size(current_database())").await?[0].parse()?;
        let passing: f64 = fleet.select(passing).await?[0].parse()?;
        anyhow::Ok([all - passing, passing])
    };
    let tenant = fleet.new_tenant().await?;
    let before = sizes().await?;
    chat_in(&tenant.member("has many"), texts).await?;
    indexed(&tenant).await?;
    let after = sizes().await?;
    Ok((tenant, after[0] - before[0], after[1] - before[1]))
}

/// Appends the texts to new chats, one at a time.
async fn chat_in(member: &Member, texts: &[String]) -> Result<()> {
    let chat = async |texts: &[String]| {
        let chat = member.chat(&[]).await?;
        for text in texts {
            member.append(&chat, [message(text)]).await?;
        }
        anyhow::Ok(())
    };
    stream::iter(texts.chunks(MESSAGES)).map(chat).buffered(4).try_collect().await
}

async fn time(members: &[Member; 2], queries: &[String], mode: SearchMode) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    let mut hits = 0;
    for query in queries {
        for (member, times) in members.iter().zip(&mut times) {
            let request = SearchRequest { query: query.clone(), mode: mode.into(), ..Default::default() };
            times.push(
                milliseconds(async { member.search(request).await.map(|found| hits += found.hits.len()) }).await?,
            );
        }
    }
    ensure!(hits > 15 * queries.len(), "the searches fell short");
    Ok(times.map(|times| median(times.into_iter())))
}
