//! The copy of the index that each replica keeps in memory.

use custody_proto::retrieval::v1::{Hit, SearchMode, SearchRequest};
use custody_tests::{entry::*, library::Shelves, memory::*, order::*, *};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const SECOND_REPLICA: Process = Process::Service(Service::Retrieval, 1);
const WORDS: &str =
    "ferry invoice puppy launch garden winter budget violin harbour recipe ladder comet doctor tennis river";

fn sentence(random: &mut StdRng) -> String {
    let words = Vec::from_iter(WORDS.split(' '));
    Vec::from_iter((0..random.random_range(2..9)).map(|_| *words.choose(random).unwrap())).join(" ")
}

async fn with_status(settings: &str) -> Result<Fleet> {
    Fleet::overriding(Service::Retrieval, &format!("{STATUS}\n{settings}")).await
}

async fn figure(fleet: &Fleet, replica: Process, name: &str) -> Result<f64> {
    Ok(fleet.status_of(replica)?.sum(&format!("custody_index_{name}"), &[]).await?.unwrap_or_default())
}

/// Searches until the replica holds what was searched. A replica that has only just started has no lease yet.
async fn warm(fleet: &Fleet, replica: Process, member: &Member, query: &str) -> Result<f64> {
    eventually("the replica holds the scopes", async || {
        let streamed = figure(fleet, replica, "scopes_streamed_total").await?;
        member.find(query).await?;
        let is_held = figure(fleet, replica, "scopes_streamed_total").await? == streamed;
        Ok(is_held.then_some(figure(fleet, replica, "cache_bytes").await?))
    })
    .await
}

#[tokio::test]
async fn every_replica_sees_a_write_and_a_retraction_at_its_next_search_and_reads_only_what_is_new() -> Result<()> {
    let fleet = with_status("").await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let elsewhere = fleet.second_retrieval().await?.member(&tenant.name, "owner")?;
    let memories = [owner.own_memories(), elsewhere.own_memories()];
    let chat = owner.chat(&Vec::from_iter(std::iter::repeat_n("filler of some length", 600))).await?;
    owner.searchable(&chat).await?;
    warm(&fleet, SECOND_REPLICA, &elsewhere, "filler").await?;
    let loaded = figure(&fleet, SECOND_REPLICA, "segments_loaded_total").await?;

    let head = owner.append(&chat, [message("the ferry")]).await?.head;
    owner.searchable(&chat).await?;
    assert_eq!(elsewhere.find("ferry").await?, ["the ferry"]);
    assert_eq!(figure(&fleet, SECOND_REPLICA, "segments_loaded_total").await?, loaded + 1.0);

    // Only the index can make the rarity of "ferry" what it was, since the journal has no part in that.
    let relevance = async || {
        let found = elsewhere.search(SearchRequest { query: "filler ferry".into(), ..Default::default() }).await?;
        Result::<_>::Ok(found.hits.last().map(|hit| hit.relevance))
    };
    let with_it = relevance().await?;
    owner.append(&chat, [retraction(head)]).await?;
    owner.searchable(&chat).await?;
    assert!(relevance().await? < with_it);

    for round in 0..6 {
        let [writer, reader] = [&memories[round % 2], &memories[1 - round % 2]];
        let saved = writer.save(note(&format!("kite {round}"))).await?;
        assert_eq!(reader.find("kite").await?, [saved.text.as_str()]);
        writer.delete(&saved.id).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_warm_replica_sees_a_restore_though_a_new_message_takes_the_place_of_one_that_it_holds() -> Result<()> {
    let fleet = with_status("").await?;
    let backups = tempfile::tempdir()?;
    let place = backups.path().to_string_lossy();
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let elsewhere = fleet.second_retrieval().await?.member(&tenant.name, "owner")?;
    let chat = owner.chat(&["the ferry"]).await?;
    fleet.run(&["tenant", "backup", &tenant.name, &place]).await?;
    owner.say(&chat, "the quokka").await?;
    tenant.indexed().await?;
    warm(&fleet, SECOND_REPLICA, &elsewhere, "quokka").await?;

    fleet.run(&["tenant", "restore", &tenant.name, &place, "--yes"]).await?;
    owner.say(&chat, "the wombat").await?;
    tenant.indexed().await?;

    for (query, found) in [("ferry", &["the ferry"][..]), ("wombat", &["the wombat"]), ("quokka", &[])] {
        assert_eq!(elsewhere.find(query).await?, found);
    }
    Ok(())
}

#[tokio::test]
async fn an_erasure_waits_for_a_replica_that_holds_the_data_until_it_forgets_or_its_lease_ends() -> Result<()> {
    let fleet = with_status("").await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let elsewhere = fleet.second_retrieval().await?.member(&tenant.name, "owner")?;
    let chats = [owner.chat(&["quokka one"]).await?, owner.chat(&["quokka two"]).await?, owner.chat(&["kept"]).await?];
    tenant.indexed().await?;
    let replicas = [(RETRIEVAL, &owner), (SECOND_REPLICA, &elsewhere)];
    let mut before = Vec::new();
    for (replica, member) in replicas {
        before.push(warm(&fleet, replica, member, "quokka").await?);
    }

    tenant.erase(conversation(&chats[0])).await?;

    for ((replica, _), before) in replicas.into_iter().zip(before) {
        let after = figure(&fleet, replica, "cache_bytes").await?;
        assert!(0.0 < after && after < before, "{after} of {before}");
    }

    let planned = tenant.plan(conversation(&chats[1])).await?;
    let frozen = Pid::from_raw(fleet.pid(SECOND_REPLICA).unwrap() as i32);
    kill(frozen, Signal::SIGSTOP)?;
    let erased = tenant.apply(&planned).await;
    let leases = fleet.select("SELECT count(*) FROM retrieval.replicas WHERE lease_end > now()").await;
    kill(frozen, Signal::SIGCONT)?;

    assert_eq!((erased?.state(), leases?), (OrderState::Complete, vec!["1".to_owned()]));
    fleet.status_of(SECOND_REPLICA)?.reaches("custody_index_cache_bytes", &[], |bytes| bytes == 0.0).await?;
    assert_eq!(elsewhere.find("quokka kept").await?, ["kept"]);
    Ok(())
}

#[tokio::test]
async fn a_scope_gives_the_same_hits_cold_warm_and_with_no_room_and_the_cache_keeps_its_bound() -> Result<()> {
    let status = vec![(Service::Retrieval, STATUS.parse()?)];
    let fleet = Fleet::with(|options| (options.model, options.overrides) = (true, status)).await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let mut random = StdRng::seed_from_u64(7);
    for batches in [&[1, 1, 30, 2, 9, 1][..], &[3], &[12, 12]] {
        let chat = owner.chat(&[]).await?;
        for size in batches {
            owner.append(&chat, Vec::from_iter((0..*size).map(|_| message(&sentence(&mut random))))).await?;
            owner.searchable(&chat).await?;
        }
        owner.append(&chat, [retraction(2)]).await?;
    }
    for _ in 0..8 {
        owner.document("note.txt", sentence(&mut random)).await?;
    }
    tenant.indexed().await?;
    let queries = Vec::from_iter((0..4).map(|_| sentence(&mut random)));
    let answers = async || {
        let mut all = Vec::<Vec<Hit>>::new();
        for (query, mode) in
            queries.iter().flat_map(|one| [SearchMode::Hybrid, SearchMode::Keyword].map(|mode| (one, mode)))
        {
            let request = SearchRequest { query: query.clone(), mode: mode.into(), limit: 40, ..Default::default() };
            all.push(owner.search(request).await?.hits);
        }
        Result::<_>::Ok(all)
    };

    let cold = answers().await?;
    let loaded = figure(&fleet, RETRIEVAL, "segments_loaded_total").await?;
    assert!(cold.iter().all(|hits| hits.len() > 10) && answers().await? == cold);
    assert_eq!(figure(&fleet, RETRIEVAL, "segments_loaded_total").await?, loaded);

    let half = figure(&fleet, RETRIEVAL, "cache_bytes").await? / 2.0;
    for bound in [half.round(), 0.0] {
        fleet.restart_with(Service::Retrieval, &format!("service.index.cache_bytes = {bound}")).await?;
        eventually("the replica has a lease", async || {
            assert!(answers().await? == cold);
            let held = figure(&fleet, RETRIEVAL, "cache_bytes").await?;
            assert!(held <= bound && figure(&fleet, RETRIEVAL, "scopes_streamed_total").await? > 0.0);
            Ok((held > 0.0 || bound == 0.0).then_some(()))
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_search_beside_writes_misses_nothing_that_was_saved_before_it() -> Result<()> {
    let memories = Project::shared().await?.memories;
    let writer = async |name: &str| {
        for round in 0..25 {
            let text = format!("{name}{round}");
            memories.save(note(&text)).await?;
            assert!(memories.find(&text).await?.contains(&text));
        }
        Result::<_>::Ok(())
    };
    futures::future::try_join_all(["ant", "bee", "cod", "doe"].map(writer)).await.map(drop)
}
