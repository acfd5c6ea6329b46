//! The first page of a member's conversations, at 200 and at 20,000. The fleet runs as it starts, and nothing is analyzed by hand.

use anyhow::{Result, ensure};
use custody_tests::{Chats, Fleet, Member, pb};
use futures::{StreamExt, TryStreamExt, stream};

use crate::report::{Targets, heading, median, milliseconds, row};

const SIZES: [usize; 2] = [200, 20_000];
const ROUNDS: usize = 200;
const PAGE: usize = 20;

pub async fn run() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let members = SIZES.map(|size| tenant.member(&format!("has {size}")));
    for (member, size) in members.iter().zip(SIZES) {
        stream::iter(0..size).map(|number| create(member, number)).buffered(8).try_collect::<()>().await?;
    }

    // Each member is in the middle of a few chats.
    for member in &members {
        for _ in 0..3 {
            member.chat(&["hello"]).await?;
        }
    }

    let recent = pb::ListConversationsRequest {
        order: pb::ConversationOrder::Activity.into(),
        page_size: PAGE as i32,
        ..Default::default()
    };
    let metadata = [("team".to_owned(), "0".to_owned())].into();
    let mut targets = Targets::default();
    heading(
        &format!("The first {PAGE} of a member's chats, median of {ROUNDS}, ms"),
        &["200", "20,000", "ratio", "at most"],
    );
    for (name, request) in [
        ("by latest activity", recent.clone()),
        ("by joining", pb::ListConversationsRequest { order: 0, ..recent.clone() }),
        ("not archived", pb::ListConversationsRequest { archived: Some(false), ..recent.clone() }),
        ("the pinned, which are the oldest", pb::ListConversationsRequest { pinned: Some(true), ..recent.clone() }),
        ("metadata that one in five has", pb::ListConversationsRequest { metadata, ..recent.clone() }),
    ] {
        let [few, many] = time(&members, &request).await?;
        targets.print(name, &[few, many], many / few, 1.2);
    }
    let [few, many] = time(&members, &pb::ListConversationsRequest { title_words: "FIRST".into(), ..recent }).await?;
    row("a word that only the oldest titles have", &[few, many, many / few]);
    targets.check()
}

async fn create(member: &Member, number: usize) -> Result<()> {
    let is_old = number < PAGE;
    let request = pb::CreateConversationRequest {
        title: format!("{} chat, number {number}", if is_old { "A first" } else { "Another" }),
        metadata: [("team".to_owned(), (number % 5).to_string())].into(),
        ..Default::default()
    };
    let chat = member.get_or_create_conversation(request).await?;
    if is_old {
        member.update_conversation(pb::Conversation { pinned: true, ..chat }, &["pinned"]).await?;
    }
    Ok(())
}

/// Returns each member's median, with their calls taken in turn.
async fn time(members: &[Member; 2], request: &pb::ListConversationsRequest) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (member, times) in members.iter().zip(&mut times) {
            let list = async {
                let page = member.conversations().list_conversations(request.clone()).await?;
                ensure!(page.get_ref().conversations.len() == PAGE, "a page fell short");
                Ok(())
            };
            times.push(milliseconds(list).await?);
        }
    }
    Ok(times.map(|times| median(times.into_iter())))
}
