use custody_tests::{
    pb::{DropCause, state_record::Value},
    run::Room,
    state::*,
    *,
};
use futures::TryStreamExt;

fn dropped(response: &pb::WriteStateResponse) -> Vec<(&str, DropCause)> {
    response.dropped.iter().map(|one| (&*one.key, one.cause())).collect()
}

fn needing(key: &str, put: pb::StatePut) -> pb::StatePut {
    pb::StatePut { depends_on: vec![key.into()], ..put }
}

#[tokio::test]
async fn state_is_one_members_own_and_apart_from_the_conversation() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    let guest = room.join("guest", Role::Viewer).await?;
    let [inside, outside] = [space(chat, "thread"), space("", "thread")];
    guest.write_state(write(&inside, [put("in", "xylothought")])).await?;
    guest.write_state(write(&outside, [put("out", "")])).await?;

    assert_eq!(keys(&guest, all(&inside)).await?, ["in"]);
    assert_eq!(guest.list_state_spaces("").try_collect::<Vec<_>>().await?, std::slice::from_ref(&outside));
    for space in [&inside, &outside] {
        assert_eq!(keys(owner, all(space)).await?, [""; 0]);
    }
    assert_eq!(guest.get_conversation(chat).await?.head, 0);
    assert!(order::export(&guest).await?.contains("xylothought"));
    assert!(!order::export(owner).await?.contains("xylothought"));

    owner.say(chat, "words that the state could repeat").await?;
    owner.unshare_conversation(chat, "guest").await?;
    assert_eq!(guest.read_state(all(&inside)).await.reason(), Reason::ConversationNotFound);
    assert!(!order::export(&guest).await?.contains("xylothought"));
    assert_eq!(keys(&guest, all(&outside)).await?, ["out"]);
    Ok(())
}

#[tokio::test]
async fn of_writers_who_expect_one_version_just_one_wins_and_a_repeat_changes_nothing() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let space = &space("", "thread");
    for version in [0, 1] {
        let expecting = |n: i32| {
            write(
                space,
                [
                    put(&format!("side {version}.{n}"), ""),
                    pb::StatePut { expected_version: Some(version), ..put("k", "") },
                ],
            )
        };
        let outcomes = futures::future::join_all((0..6).map(|n| owner.write_state(expecting(n)))).await;
        let (won, lost): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
        assert_eq!(Vec::from_iter(won.into_iter().flatten().map(|response| response.version)), [version + 1]);
        assert!(lost.into_iter().all(|outcome| outcome.reason() == Reason::VersionStale));
    }
    assert_eq!(keys(&owner, all(space)).await?.len(), 3);

    let request = pb::WriteStateRequest {
        request_id: run::new_id(),
        ..write(space, [put("k", "first"), block("b", &fake_key(), &[])])
    };
    let first = owner.write_state(request.clone()).await?;
    owner.write_state(write(space, [put("k", "second")])).await?;
    owner.write_state(write(space, [pb::StatePut { keep_existing: true, ..put("k", "third") }])).await?;
    assert_eq!(owner.write_state(request).await?, first);
    let read = owner.read_state(pb::ReadStateRequest { keys: vec!["k".into()], ..all(space) }).await?;
    assert_eq!(
        (&read.records[0].value, read.records[0].version, read.version),
        (&Some(Value::Text("second".into())), 4, 5)
    );
    Ok(())
}

#[tokio::test]
async fn records_are_read_by_key_prefix_and_range_in_pages_of_bounded_size() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let space = &space("", "/a\0 kim@example.com");
    let large = "word ".repeat(400_000);
    owner
        .write_state(write(
            space,
            ["a", "a\0", "a/1", "a/2", "a/é", "b"].map(|key| put(key, if key.contains('/') { &large } else { "" })),
        ))
        .await?;
    let prefixed = pb::ReadStateRequest { key_prefix: "a/".into(), ..all(space) };

    assert_eq!(owner.read_state(prefixed.clone()).await?.records.len(), 1);
    assert_eq!(keys(&owner, prefixed.clone()).await?, ["a/1", "a/2", "a/é"]);
    assert_eq!(
        keys(&owner, pb::ReadStateRequest { backwards: true, before_key: "a/é".into(), ..prefixed }).await?,
        ["a/2", "a/1"]
    );
    assert_eq!(
        keys(
            &owner,
            pb::ReadStateRequest { after_key: "a".into(), before_key: "a/2".into(), page_size: 1, ..all(space) }
        )
        .await?,
        ["a\0", "a/1"]
    );
    let chosen = ["b", "none", "a", "b"].map(String::from).into();
    assert_eq!(
        keys(&owner, pb::ReadStateRequest { keys: chosen, backwards: true, page_size: 1, ..all(space) }).await?,
        ["b", "a"]
    );
    Ok(())
}

#[tokio::test]
async fn text_loses_its_credentials_and_a_block_is_exact_or_dropped_with_its_dependents() -> Result<()> {
    let Room { owner, chat, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
    let space = &space(chat, "thread");
    let key = fake_key();
    // A ciphertext can hold something that looks like a key.
    let ciphertext = "gAAAAABo-sk-Zq81xKp0Lm3Vb7Nc2Yt5Rw9Ud4==";
    owner.write_state(write(space, [block("tainted", "an earlier thought", &[])])).await?;
    let puts = [
        put("json", &format!(r#"{{"password": 12345678, "note": "use {key}"}}"#)),
        block("signed", "kim@example.com asks", &[ciphertext, ""]),
        needing("signed", put("its call", "")),
        block("tainted", &format!("the key is {key}"), &["EqQB"]),
        needing("tainted", block("next", "", &["EqQC"])),
        needing("next", put("last", "")),
        block("smuggled", "", &[&key]),
    ];
    let response = owner.write_state(write(space, puts)).await?;

    use DropCause::{DependencyMissing, NeedsRedaction};
    assert_eq!(
        dropped(&response),
        [
            ("tainted", NeedsRedaction),
            ("next", DependencyMissing),
            ("last", DependencyMissing),
            ("smuggled", NeedsRedaction)
        ]
    );
    assert_eq!(response.redacted_keys, ["json"]);
    let [call, json, signed] = &owner.read_state(all(space)).await?.records[..] else {
        panic!("three records should be left")
    };
    assert_eq!(
        json.value,
        Some(Value::Text(r#"{"password": "[REDACTED:secret]", "note": "use [REDACTED:secret]"}"#.into()))
    );
    assert_eq!(
        signed.value,
        block("signed", "kim@example.com asks", &[ciphertext, ""]).record.unwrap_or_default().value
    );
    assert_eq!((json.expire_time, call.expire_time), (None, signed.expire_time));
    assert!(!fleet.dump(&tenant.id).await?.holds(&key));

    for put in [put(&key, ""), block("b", "", &["readable words"])] {
        assert_eq!(owner.write_state(write(space, [put])).await.reason(), Reason::FieldInvalid);
    }
    Ok(())
}

#[tokio::test]
async fn blocks_expire_by_themselves_and_a_tenant_can_refuse_them() -> Result<()> {
    let Room { owner, chat, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
    let space = &space(chat, "thread");
    owner.write_state(write(space, [block("usual", "", &[])])).await?;
    let expiry = owner.read_state(all(space)).await?.records[0].expire_time.and_then(custody_proto::date_time);
    assert_eq!(expiry.map(|time| (time - chrono::Utc::now()).num_hours()), Some(30 * 24 - 1));

    tenant.retain(|policy| policy.provider_blocks = order::SECOND).await?;
    owner
        .write_state(write(
            space,
            [block("brief", "xylothought", &[]), needing("brief", put("call", "xylocall")), put("plain", "")],
        ))
        .await?;
    eventually("they are removed", async || Ok((!fleet.dump(&tenant.id).await?.holds("xylo")).then_some(()))).await?;
    assert_eq!(keys(owner, all(space)).await?, ["plain", "usual"]);

    tenant.retain(|policy| policy.refuses_provider_blocks = true).await?;
    let response = owner.write_state(write(space, [block("refused", "", &[]), put("more", "")])).await?;
    assert_eq!(dropped(&response), [("refused", DropCause::TenantRefuses)]);
    assert_eq!(keys(owner, all(space)).await?, ["more", "plain", "usual"]);
    Ok(())
}
