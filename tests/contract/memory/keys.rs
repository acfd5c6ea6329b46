//! Keyed memories: exact names, one memory for each, and what search makes of them.

use std::time::{Duration, SystemTime};

use custody_tests::{memory::*, *};
use futures::{TryStreamExt, future::try_join_all};

fn fields(paths: &[&str]) -> Vec<String> {
    paths.iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn a_keyed_memory_keeps_its_key_and_its_addresses_and_loses_its_credentials() -> Result<()> {
    let Project { memories, .. } = Project::shared().await?;
    let path = ["kim@example.com", "a \"b\", {c}\\\n", "NULL", "", "/skills/review/SKILL.md"];
    let saved = memories.save(keyed(&path, r#"{"mail": "kim@example.com", "password": "hunter2"}"#)).await?;

    assert_eq!(saved.text, r#"{"mail": "kim@example.com", "password": "[REDACTED:secret]"}"#);
    assert_eq!((&saved.key, &memories.get_keyed(key(&path)).await?), (&Some(key(&path)), &saved));
    assert_eq!(memories.get_keyed(key(&path[1..])).await.reason(), Reason::MemoryNotFound);
    let text = format!("lee@example.com {}", fake_key());
    let updated = memories.update(Memory { text, key: None, ..saved }, &["text"]).await?;
    assert_eq!((&*updated.text, &updated.key), ("lee@example.com [REDACTED:secret]", &Some(key(&path))));

    // A key in an update does not move a plain memory to the looser boundary.
    let [plain] = memories.add(["plain"]).await?;
    let plain = memories.update(Memory { id: plain.id, version: 1, ..updated }, &["text"]).await?;
    assert_eq!((&*plain.text, plain.key), ("[REDACTED:email] [REDACTED:secret]", None));

    let secret = fake_key();
    for refused in [
        keyed(&["a", &secret], "a"),
        keyed(&[&secret, "a"], "a"),
        keyed(&["a\0"], "a"),
        Memory { source_memory_ids: vec![plain.id], ..keyed(&["a"], "a") },
        Memory { unsearched: true, ..note("a") },
    ] {
        assert_eq!(memories.save(refused).await.reason(), Reason::FieldInvalid);
    }
    assert_eq!(memories.save_all(vec![keyed(&["a"], "a"); 2]).await.reason(), Reason::FieldInvalid);
    assert_eq!(memories.all(State::Active).await?.len(), 2);
    assert_eq!([memories.delete_keyed(key(&path)).await?, memories.delete_keyed(key(&path)).await?], [true, false]);
    assert_eq!(memories.all(State::Active).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn writers_of_one_key_leave_one_memory_in_each_scope() -> Result<()> {
    let project @ Project { memories, .. } = &Project::shared().await?;
    let other = project.another().await?;
    other.save(keyed(&["a", "k"], "elsewhere")).await?;

    let saved = try_join_all((0..8).map(|at| memories.save(keyed(&["a", "k"], &format!("quokka {at}"))))).await?;

    let [only] = &memories.all(State::Active).await?[..] else { panic!("not one memory") };
    assert!(only.version == 8 && saved.iter().all(|one| one.id == only.id && one.create_time == only.create_time));
    let ids = memories.save_all(vec![note("plain"), keyed(&["a", "k"], "wombat"), keyed(&["b"], "new")]).await?;
    assert_eq!(ids[1], only.id);
    assert_eq!(memories.texts(State::Active).await?, ["wombat", "plain", "new"]);
    assert_eq!(memories.find("quokka wombat").await?, ["wombat"]);
    assert_eq!(other.texts(State::Active).await?, ["elsewhere"]);
    Ok(())
}

#[tokio::test]
async fn a_filter_chooses_by_key_namespace_and_id() -> Result<()> {
    let Project { memories, .. } = Project::shared().await?;
    let paths: [&[&str]; 4] = [&["a", "k"], &["a", "b", "k"], &["ab", "k"], &["a"]];
    let all = paths.iter().zip(0..).map(|(path, at)| keyed(path, &format!("launch {at}")));
    let ids = memories.save_all(all.chain([note("launch 4")]).collect()).await?;
    for (filter, expected) in [
        (MemoryFilter { keyed: Some(true), ..Default::default() }, "0123"),
        (MemoryFilter { keyed: Some(false), ..Default::default() }, "4"),
        (MemoryFilter { namespace_prefix: fields(&["a"]), ..Default::default() }, "01"),
        (MemoryFilter { namespace_prefix: fields(&["a", "b"]), ..Default::default() }, "1"),
        (MemoryFilter { memory_ids: ids[3..].to_vec(), ..Default::default() }, "34"),
    ] {
        let listed = memories.list(State::Active, filter.clone()).map_ok(|memory| memory.text).try_collect().await?;
        let search = rpb::SearchMemoriesRequest { filter: Some(filter), ..ask("launch", SearchMode::Keyword) };
        for mut texts in [listed, memories.found(search).await?] {
            texts.sort();
            assert_eq!(texts.concat().replace("launch ", ""), expected);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_search_looks_only_at_the_searched_fields_also_after_a_rebuild() -> Result<()> {
    let Project { tenant, memories, .. } = Project::shared().await?;
    let text = r#"{"title": "quokka", "notes": [{"on": "wombat"}], "other": "numbat"}"#;
    let found = async || {
        let counts = try_join_all(["quokka", "wombat", "numbat"].map(|word| memories.find(word))).await?;
        Result::<_>::Ok(Vec::from_iter(counts.iter().map(Vec::len)))
    };
    for (paths, unsearched, expected) in [
        (&["title", "notes.*.on"][..], false, [1, 1, 0]),
        (&["other"], false, [0, 0, 1]),
        (&["other"], true, [0, 0, 0]),
        (&[], false, [1, 1, 1]),
    ] {
        memories.save(Memory { searched_fields: fields(paths), unsearched, ..keyed(&["k"], text) }).await?;
        assert_eq!(found().await?, expected);
        tenant.operator.rebuild_index(&tenant.name).await?;
        tenant.indexed().await?;
        assert_eq!(found().await?, expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_provider_gets_no_personal_data_from_a_keyed_memory_even_if_only_a_fields_name_shows_it() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { tenant, memories, .. } = Project::new(fleet).await?;
    let provider = Provider::start(fleet, &tenant).await?;
    provider.serve(&tenant, 0).await?;
    tenant.operator.set_secrets_waiver(&tenant.name, true).await?;
    let text = r#"{"about": "quokka kim@example.com", "ssn": "219099999", "password": "hun\"ter2"}"#;

    let saved = memories.save(Memory { searched_fields: fields(&["*"]), ..keyed(&["k"], text) }).await?;
    memories.save(Memory { unsearched: true, ..keyed(&["hidden"], "wombat") }).await?;
    tenant.indexed().await?;

    assert_eq!(saved.text, text);
    let sent = String::from_iter(provider.api.seen().into_iter().map(|seen| seen.body));
    let words = ["quokka", "example.com", "219099999", "ter2", "wombat"];
    assert_eq!(words.map(|word| sent.contains(word)), [true, false, false, false, false]);
    Ok(())
}

#[tokio::test]
async fn an_absolute_score_is_the_similarity_raised_by_matching_words_whatever_else_is_found() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Project { tenant, memories, .. } = Project::new(fleet).await?;
    let provider = Provider::start(fleet, &tenant).await?;
    provider.serve(&tenant, 0).await?;
    let [_, _, far] = memories.add(["east 60", "north 60", "east 90"]).await?;
    tenant.indexed().await?;
    let search = rpb::SearchMemoriesRequest { absolute_scores: true, ..ask("north", SearchMode::Hybrid) };
    let percents = async |memory_ids| {
        let filter = Some(MemoryFilter { memory_ids, ..Default::default() });
        let hits = memories.search(rpb::SearchMemoriesRequest { filter, ..search.clone() }).await?.hits;
        Result::<_>::Ok(Vec::from_iter(hits.iter().map(|hit| (hit.score * 100.0).round() as i32)))
    };

    assert_eq!(percents(vec![]).await?, [75, 50, 0]);
    assert_eq!(percents(vec![far.id]).await?, [0]);
    Ok(())
}

#[tokio::test]
async fn a_renewal_restarts_the_ttl_of_a_live_memory_and_an_expired_one_frees_its_key() -> Result<()> {
    let Project { memories, .. } = Project::shared().await?;
    let ttl = Some(Duration::from_secs(3600).try_into()?);
    let at = |seconds| Some((SystemTime::now() + Duration::from_secs(seconds)).into());
    let minutes_left = |memory: &Memory| {
        let left = SystemTime::try_from(memory.expire_time?).ok()?.duration_since(SystemTime::now()).ok()?;
        Some((left.as_secs_f64() / 600.0).round() as i32 * 10)
    };
    let fresh = memories.save(Memory { ttl, ..keyed(&["fresh"], "a") }).await?;
    let ending = memories.save(Memory { ttl, expire_time: at(600), ..keyed(&["ending"], "a") }).await?;
    let fixed = memories.save(Memory { expire_time: at(600), ..keyed(&["fixed"], "a") }).await?;
    let ended = memories.save(Memory { ttl, expire_time: days_ago(1.0), ..keyed(&["ended"], "a") }).await?;
    assert_eq!([&fresh, &ending, &fixed].map(minutes_left), [Some(60), Some(10), Some(10)]);

    memories.renew(vec![ending.id.clone(), fixed.id.clone(), ended.id.clone()]).await?;

    let renewed = memories.get(&ending.id).await?;
    assert_eq!(minutes_left(&renewed), Some(60));
    assert_eq!(Memory { expire_time: ending.expire_time, ..renewed }, ending);
    assert_eq!(memories.get(&fixed.id).await?, fixed);
    assert_eq!(memories.get_keyed(key(&["ended"])).await.reason(), Reason::MemoryNotFound);
    let again = memories.save(keyed(&["ended"], "b")).await?;
    assert_eq!((again.version, again.expire_time, again.ttl), (1, None, None));
    Ok(())
}
