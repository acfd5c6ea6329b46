use custody_tests::{
    entry::*,
    library::Shelves,
    pb::{entry::Content, part},
    run::{Kind, Room, resource},
    *,
};
use futures::TryStreamExt;

fn shared(content: part::Content) -> pb::Part {
    pb::Part { author_only: false, content: Some(content) }
}

fn private(content: part::Content) -> pb::Part {
    pb::Part { author_only: true, content: Some(content) }
}

fn words(text: &str) -> part::Content {
    part::Content::Text(text.into())
}

fn data(json: &str) -> part::Content {
    part::Content::Data(pb::DataPart { r#type: "chart".into(), json: json.into() })
}

fn file(item: &pb::Item) -> part::Content {
    part::Content::File(pb::FilePart { item: Some(resource(Kind::Document, &item.id)), ..Default::default() })
}

fn link(uri: &str) -> part::Content {
    part::Content::File(pb::FilePart { uri: uri.into(), ..Default::default() })
}

fn with_parts(parts: impl Into<Vec<pb::Part>>) -> pb::Entry {
    of(Content::Message(pb::Message { role: pb::MessageRole::User.into(), parts: parts.into(), ..Default::default() }))
}

async fn first_message(reader: &Member, chat: &str) -> Result<pb::Message> {
    match reader.read(chat).await?.remove(0).content {
        Some(Content::Message(message)) => Ok(message),
        other => panic!("not a message: {other:?}"),
    }
}

#[tokio::test]
async fn the_room_reads_and_finds_the_shared_parts_and_only_the_author_reads_the_rest() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    let guest = room.join("guest", Role::Viewer).await?;
    let shown = owner.document("shown.txt", "a picture").await?;
    let kept = owner.document("kept.txt", "a draft").await?;
    let parts = [
        shared(words("what is this")),
        shared(file(&shown)),
        private(words("xyloaside")),
        shared(words("heron")),
        private(file(&kept)),
        shared(data("[1, 2]")),
    ];
    owner.append(chat, [pb::Entry { token_count: Some(9), ..with_parts(parts) }]).await?;

    let own = first_message(owner, chat).await?;
    let seen = first_message(&guest, chat).await?;
    assert_eq!((own.parts.len(), &own.text), (6, &seen.text));
    assert_eq!(seen.parts, [0, 1, 3, 5].map(|at| own.parts[at].clone()));
    assert_eq!(seen.text, "what is this\nheron");
    let Some(part::Content::File(pinned)) = &seen.parts[1].content else { panic!("not a file") };
    assert_eq!((seen.attachments.len(), seen.attachments[0].revision), (1, 1));
    assert_eq!(pinned.item.as_ref(), seen.attachments.first());
    assert_eq!(guest.read(chat).await?[0].token_count, None);
    guest.get_item(&shown.id).await?;
    assert_eq!(guest.get_item(&kept.id).await.reason(), Reason::ItemNotFound);

    guest.searchable(chat).await?;
    assert_eq!(guest.find("heron").await?, ["what is this\nheron"]);
    assert_eq!(owner.find("xyloaside").await?, [""; 0]);
    let context =
        guest.read_context(pb::ReadContextRequest { conversation_id: chat.clone(), ..Default::default() }).await?;
    assert_eq!(context.token_count, 4 + 6 + 1000);

    // What was read can be appended elsewhere.
    let other = owner.chat(&[]).await?;
    owner.append(&other, owner.read(chat).await?).await?;
    assert_eq!(first_message(owner, &other).await?, own);
    Ok(())
}

#[tokio::test]
async fn every_part_and_the_metadata_lose_their_credentials() -> Result<()> {
    let Room { owner, chat, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
    let key = fake_key();
    let parts = [
        shared(words("db:\n  password: |")),
        shared(words("    xylo7hunter2\nbye")),
        private(words(&key)),
        shared(data(r#"{"password": 12345678}"#)),
        shared(link(&format!("https://example.com/?token={key}"))),
    ];
    let metadata = [("api_key".into(), "xylo8hunter3abc".into()), ("topic".into(), "birds".into())].into();
    owner.append(chat, [pb::Entry { metadata, ..with_parts(parts) }]).await?;

    let message = first_message(owner, chat).await?;
    assert_eq!(message.text, "db:\n  password: |\n    [REDACTED:secret]\nbye");
    assert_eq!(message.parts[1], shared(words("    [REDACTED:secret]\nbye")));
    assert_eq!(message.parts[3], shared(data(r#"{"password": "[REDACTED:secret]"}"#)));
    let metadata = owner.read(chat).await?.remove(0).metadata;
    assert_eq!(Vec::from_iter(metadata.values()), ["[REDACTED:secret]", "birds"]);
    let dump = fleet.dump(&tenant.id).await?;
    assert_eq!(
        [&key, "xylo7hunter2", "xylo8hunter3", "birds"].map(|text| dump.holds(text)),
        [false, false, false, true]
    );
    Ok(())
}

#[tokio::test]
async fn a_malformed_part_or_label_is_refused_by_name() -> Result<()> {
    let Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    owner.say(chat, "first").await?;
    let mut twice = with_parts([shared(words("one"))]);
    if let Some(Content::Message(message)) = &mut twice.content {
        message.text = "another".into();
    }
    for (entry, field) in [
        (with_parts([pb::Part::default()]), "message.parts[0].content"),
        (with_parts([shared(data("{"))]), "message.parts[0].data.json"),
        (with_parts([shared(link(""))]), "message.parts[0].file"),
        (with_parts([shared(link("DATA:image/png;base64,AAAA"))]), "message.parts[0].file.uri"),
        (twice, "message.text"),
        (pb::Entry { external_id: fake_key(), ..message("hi") }, "external_id"),
        (pb::Entry { metadata: [("a".into(), "\0".into())].into(), ..message("hi") }, "metadata"),
        (pb::Entry { metadata: [("why".into(), "typo".into())].into(), ..retraction(1) }, "metadata"),
    ] {
        let refusal = owner.append(chat, [entry]).await.refusal();
        assert_eq!(refusal.metadata("field"), Some(&*format!("entries[0].{field}")));
    }
    assert_eq!(owner.texts(chat).await?, ["first"]);
    Ok(())
}

#[tokio::test]
async fn an_entry_is_found_by_the_callers_own_id_even_as_a_tombstone() -> Result<()> {
    let room @ Room { owner, chat, tenant, .. } = &Room::empty(Fleet::shared().await?).await?;
    let guest = room.join("guest", Role::Viewer).await?;
    let named =
        |id: &str, entry| pb::Entry { external_id: id.into(), metadata: [("k".into(), "v".into())].into(), ..entry };
    owner
        .append(
            chat,
            [
                named("kim@example.com/1", message("one")),
                named("2", call("c", "{}")),
                named("kim@example.com/1", message("two")),
            ],
        )
        .await?;
    let find = async |id: &str| {
        let request = pb::ListEntriesRequest {
            conversation_id: chat.clone(),
            external_id: id.into(),
            page_size: 1,
            ..Default::default()
        };
        guest.list_entries(request).try_collect::<Vec<_>>().await
    };

    let found = find("kim@example.com/1").await?;
    assert_eq!(
        (sequences(&found), &*found[1].external_id, found[1].metadata.len()),
        (vec![1, 3], "kim@example.com/1", 1)
    );
    assert_eq!((find("2").await?[0].metadata.len(), owner.read(chat).await?[1].metadata.len()), (0, 1));

    tenant.erase(order::entries(chat, &[1])).await?;
    let found = find("kim@example.com/1").await?;
    assert_eq!((found[0].erased, &*found[0].external_id, found[0].metadata.len()), (true, "", 0));
    Ok(())
}

#[tokio::test]
async fn an_author_who_has_left_is_still_named_until_they_are_erased() -> Result<()> {
    let room @ Room { owner, chat, tenant, .. } = &Room::empty(Fleet::shared().await?).await?;
    let writer = room.join("writer", Role::Contributor).await?;
    room.join("silent", Role::Viewer).await?.set_display_name("Silent").await?;
    writer.set_display_name("Wren").await?;
    writer.say(chat, "hello").await?;
    writer.leave_conversation(chat).await?;
    let names = async |reader: &Member| {
        reader.list_authors(chat).map_ok(|author| author.display_name).try_collect::<Vec<_>>().await
    };

    assert_eq!(names(owner).await?, ["Wren"]);
    assert_eq!(names(&writer).await.reason(), Reason::ConversationNotFound);
    tenant.erase(order::subject("writer")).await?;
    assert_eq!(names(owner).await?, [""; 0]);
    Ok(())
}
