//! The forms that stored data takes beyond the plainest, and a read of each.

use custody_client::snapshot::{Parent, SaveOptions};
use custody_proto::sandbox_snapshot::v1::{RestoreRequest, SnapshotSelector, VerifySnapshotRequest};
use custody_tests::{entry::*, library::*, run::Kind, *};
use prost::Message;

/// An RPC's name, the role that calls it, and its request.
pub type Asked = (&'static str, &'static str, Vec<u8>);

pub fn read(rpc: &'static str, role: &'static str, request: impl Message) -> Asked {
    (rpc, role, request.encode_to_vec())
}

pub async fn fill(tenant: &Tenant) -> Result<Vec<Asked>> {
    let owner = tenant.admin();
    let chat = owner.chat_with("leaver", Role::Contributor, &["kept", "retracted", "erased"]).await?;
    let asked = [entries(tenant, &chat).await?, items(&owner, &chat).await?, files(&owner, &chat).await?].concat();
    tenant.member("idler").get_self().await?;
    tenant.set_suspended("idler", true).await?;
    tenant.retain(|policy| (policy.forbids_conversation_deletion, policy.traces) = (true, order::days(30_000))).await?;
    crate::redaction::change(tenant, |policy| {
        policy.patterns = vec![pb::RedactionPattern { name: "ticket".into(), expression: "TK-[0-9]{6}".into() }];
        policy.allowed_values = vec!["TK-000000".into()];
    })
    .await?;
    Ok(asked)
}

async fn entries(tenant: &Tenant, chat: &str) -> Result<Vec<Asked>> {
    let model = "small".into();
    let visible_thinking = "a thought".into();
    let answer = pb::Message {
        role: pb::MessageRole::Assistant.into(),
        text: "an answer, with é, 語 and \0".into(),
        answer: Some(pb::Answer { model, visible_thinking, input_tokens: 7, output_tokens: 3, ..Default::default() }),
        citations: vec![pb::Citation { title: "The plan".into(), uri: "urn:plan".into(), quote: "moved".into() }],
        ..Default::default()
    };
    let imported = pb::Entry { import_key: "first".into(), occur_time: Some(Default::default()), ..message("old") };
    let chosen = pb::ChosenEntries { conversation_id: chat.into(), sequences: vec![3], entry_ids: Vec::new() };
    tenant.member("leaver").say(chat, "goodbye").await?;
    let order_id = tenant.erase(order::subject("leaver")).await?.id;
    tenant.erase(order::Target::Entries(chosen)).await?;
    let tool = [call("c", "{}"), result("c", "found")];
    let answer = of(pb::entry::Content::Message(answer));
    let others = [retraction(2), answer, imported, summary("so far", 1, 7), message("after the summary")];
    tenant.admin().append(chat, [&tool[..], &others].concat()).await?;
    Ok(vec![
        read("GetOrder", "gateway", pb::GetOrderRequest { order_id }),
        read("ListEntries", "gateway", pb::ListEntriesRequest { conversation_id: chat.into(), ..Default::default() }),
        read("ReadContext", "gateway", pb::ReadContextRequest { conversation_id: chat.into(), ..Default::default() }),
    ])
}

/// Creates items with two versions each, all in one collection, and returns the reads of them.
async fn items(owner: &Member, chat: &str) -> Result<Vec<Asked>> {
    let document = owner.document("notes.md", "# First").await?;
    let mut asked = Vec::new();
    owner.attach(chat, &owner.settled(&owner.replace(&document, "# Second").await?).await?).await?;
    let mut ids = vec![document.id];
    for kind in [Kind::Prompt, Kind::Agent] {
        owner
            .update_item(ids.push_mut(owner.create_item(kind, "brief", "first").await?.id), None, Some("second"))
            .await?;
    }
    for number in [1, 2] {
        let version = |id: &String| Some(ItemSelector::version(id, number));
        asked.extend(ids.iter().map(|id| read("GetItem", "gateway", pb::GetItemRequest { item: version(id) })));
        asked.push(read("DownloadItem", "gateway", pb::DownloadItemRequest { item: version(&ids[0]) }));
    }
    let collection = owner.create_item(Kind::Collection, "some", "").await?.id;
    owner.update_collection(&collection, ids, Vec::new()).await?;
    let within = pb::ListItemsRequest { within: Some(Within::CollectionId(collection)), ..Default::default() };
    asked.push(read("ListItems", "gateway", within));
    Ok(asked)
}

async fn files(owner: &Member, chat: &str) -> Result<Vec<Asked>> {
    let folder = tempfile::tempdir()?;
    let script = "mkdir empty && echo one > plain && ln plain twin && ln -s ../nowhere link && chmod 750 plain \
                  && head -c 9000000 <(yes several chunks) > long && truncate -s 3M holed && echo end >> holed";
    tree::shell(folder.path(), script).await?;
    owner.workspace(chat).save(folder.path(), SaveOptions::new(Parent::None)).await?;
    let latest = || Some(SnapshotSelector { conversation_id: chat.into(), choice: None });
    Ok(vec![
        read("Restore", "gateway", RestoreRequest { snapshot: latest(), ..Default::default() }),
        read("VerifySnapshot", "gateway", VerifySnapshotRequest { snapshot: latest() }),
    ])
}
