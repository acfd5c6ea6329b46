use custody_tests::{entry::*, pb::entry::Content, *};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor, Value};

#[tokio::test]
async fn nul_emoji_and_cjk_come_back_exactly() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let texts = ["before\0after", "👩‍👩‍👧 🎉", "会議は三月に延期", " \r\n\t", "", "'); DROP TABLE entries; --\\u0000"];
    let chat = owner.chat(&texts).await?;
    owner.searchable(&chat).await?;

    assert_eq!(owner.texts(&chat).await?, texts);
    assert_eq!(owner.find("after").await?, [texts[0]]);
    assert_eq!(owner.find("三月").await?, [texts[2]]);
    Ok(())
}

#[tokio::test]
async fn input_over_a_limit_is_refused_with_the_limit_named() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    let thinking = |bytes| {
        let answer = Some(pb::Answer { visible_thinking: "x".repeat(bytes), ..Default::default() });
        of(Content::Message(pb::Message { role: pb::MessageRole::Assistant.into(), answer, ..Default::default() }))
    };
    let cited =
        |count| of(Content::Message(pb::Message { citations: vec![Default::default(); count], ..Default::default() }));
    let nested = |depth| call("c", &("[".repeat(depth) + &"]".repeat(depth)));
    let cases = [
        (vec![message(&"x".repeat(2 << 20))], "limits.entry_bytes", "2097152"),
        (vec![message(&"x".repeat(1 << 20)); 9], "limits.request_bytes", "8388608"),
        (vec![pb::Entry::default(); 100_001], "limits.request_items", "100000"),
        (vec![cited(100_000)], "limits.request_items", "100000"),
        (vec![message("x"); 1001], "limits.batch_entries", "1000"),
        (vec![thinking(65_537)], "limits.thinking_bytes", "65536"),
        (vec![nested(65)], "limits.json_depth", "64"),
    ];
    for (entries, limit, maximum) in cases {
        let refusal = owner.append(&chat, entries).await.refusal();
        assert_eq!(refusal.reason(), Some(Reason::LimitExceeded), "{limit}: {refusal}");
        assert_eq!((refusal.metadata("limit"), refusal.metadata("maximum")), (Some(limit), Some(maximum)));
        assert!(refusal.to_string().contains(limit));
    }
    assert_eq!(
        owner.rename_conversation(&chat, &"x".repeat(1025)).await.refusal().metadata("limit"),
        Some("limits.name_bytes")
    );

    assert_eq!(owner.append(&chat, [thinking(65_536), nested(64)]).await?.head, 2);
    Ok(())
}

#[tokio::test]
async fn a_malformed_field_is_named() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    let bad_time = Some(custody_proto::Timestamp { seconds: i64::MAX, nanos: 0 });
    let cases = [
        (pb::Entry::default(), "content"),
        (of(Content::Message(pb::Message { role: 99, ..Default::default() })), "message.role"),
        (pb::Entry { occur_time: bad_time, ..message("") }, "occur_time"),
        (pb::Entry { token_count: Some(-1), ..message("") }, "token_count"),
        (call("", "{}"), "tool_call.call_id"),
        (summary("", 2, 1), "summary.first_sequence"),
        (retraction(0), "retraction.sequence"),
    ];
    for (entry, field) in cases {
        let refusal = owner.append(&chat, [message("fine"), entry]).await.refusal();
        assert_eq!(refusal.metadata("field"), Some(&*format!("entries[1].{field}")));
    }
    assert_eq!(owner.read("not an id").await.refusal().metadata("field"), Some("conversation_id"));
    assert_eq!(owner.create_conversation("a\0b").await.refusal().metadata("field"), Some("title"));
    assert!(owner.read(&chat).await?.is_empty());
    Ok(())
}

/// Builds a message with `text` in every string but ids and typed references, and with valid numbers and enums.
fn filled(descriptor: MessageDescriptor, text: &str) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields() {
        let value = match field.kind() {
            Kind::String if field.name().ends_with("_id") => Value::String("an id".into()),
            Kind::String if field.name() == "json" => Value::String(format!("{text:?}")),
            Kind::String => Value::String(text.into()),
            Kind::Message(inner) if inner.name() == "Part" => {
                message.set_field(&field, Value::List(each_kind(&inner, text).map(Value::Message).collect()));
                continue;
            }
            Kind::Message(inner) if inner.name() == "Resource" => continue,
            Kind::Message(inner) => Value::Message(filled(inner, text)),
            Kind::Enum(_) => Value::EnumNumber(2),
            Kind::Int64 => Value::I64(1),
            _ => continue,
        };
        message.set_field(&field, if field.is_list() { Value::List(vec![value]) } else { value });
    }
    message
}

/// Builds one filled message for each field of the descriptor's oneof `content`.
fn each_kind(descriptor: &MessageDescriptor, text: &str) -> impl Iterator<Item = DynamicMessage> {
    let fields = Vec::from_iter(descriptor.oneofs().find(|oneof| oneof.name() == "content").unwrap().fields());
    fields.into_iter().map(move |field| {
        let inner = field.kind().as_message().map(|inner| Value::Message(filled(inner.clone(), text)));
        let mut message = DynamicMessage::new(descriptor.clone());
        message.set_field(&field, inner.unwrap_or(Value::String(text.into())));
        message
    })
}

#[tokio::test]
async fn a_pasted_key_reaches_no_store_from_any_field() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let key = fake_key();
    let pasted = format!("landmark {key}");
    let descriptor =
        DescriptorPool::decode(custody_proto::DESCRIPTORS)?.get_message_by_name("custody.journal.v1.Entry").unwrap();
    let mut entries = vec![pb::Entry { metadata: [(pasted.clone(), pasted.clone())].into(), ..message(&pasted) }];
    for entry in each_kind(&descriptor, &pasted) {
        entries.push(entry.transcode_to()?);
    }
    let pastes = entries
        .iter()
        .map(|entry| String::from_utf8_lossy(&entry.encode_to_vec()).matches(&key).count())
        .sum::<usize>();

    let chat = owner.create_conversation(&pasted).await?;
    let renamed = owner.rename_conversation(&owner.chat(&[]).await?, "at https://deploy:hunter22@example.com/").await?;
    owner.members().update_self(pb::UpdateSelfRequest { display_name: Some(pasted), ..Default::default() }).await?;
    let appended = owner.append(&chat.id, entries).await?;
    owner.searchable(&chat.id).await?;

    // The text of the message with parts repeats its text part, and is counted once.
    assert_eq!((appended.redaction_count as usize, pastes >= 25), (pastes - 1, true));
    assert_eq!(chat.title, "landmark [REDACTED:secret]");
    assert!(renamed.title.contains("[REDACTED:url_credential]") && !renamed.title.contains("hunter22"));
    let stored = fleet.dump(&tenant.id).await?;
    // The title is stored as text, and the entries as bytes.
    assert!(stored.holds("landmark") && stored.holds(&hex::encode(b"landmark")) && !stored.holds(&key[4..]));
    Ok(())
}
