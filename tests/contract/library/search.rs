use custody_extract::samples;
use custody_proto::retrieval::v1::{SearchRequest, SearchSource};
use custody_tests::{library::*, pb::IndexFailure, pb::IndexState, run::*, *};
use futures::TryStreamExt;

#[tokio::test]
async fn each_format_is_found_with_its_citation() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let files: [(&str, Vec<u8>, &str, &str, i32); 15] = [
        ("a.txt", "Some text.\r\nAn aardvark.".into(), "aardvark", "", 0),
        ("b.MD", "# Install\n\n## Linux\n\nFeed the badger.".into(), "badger", "Install > Linux", 0),
        ("c.html", "<h1>Zoo</h1><script>hidden()</script><p>A cheetah</p>".into(), "cheetah", "Zoo", 0),
        ("d.rs", "fn first() {}\n\n/// Feeds a dingo.\nfn feed() {}\n".into(), "dingo", "feed", 0),
        ("e.csv", "name;legs\nemu;2\n".into(), "emu", "name, legs", 0),
        ("f.json", r#"{"pet": "ferret"}"#.into(), "ferret", "/pet", 0),
        ("g.pdf", samples::pdf(&["First page", "A gazelle"]), "gazelle", "", 2),
        ("h.docx", samples::docx(&[("Birds", "A heron")]), "heron", "Birds", 0),
        (
            "j.xlsx",
            samples::xlsx(&[(r#"name="Pens""#, r#"<row><c t="str"><v>ibex</v></c></row>"#)], "", ""),
            "ibex",
            "Pens > ibex",
            0,
        ),
        ("k.pptx", samples::pptx(&[("", ""), ("", "<a:t>A jackal</a:t>")]), "jackal", "", 2),
        ("l.odt", samples::odf("", "<text:h>Trees</text:h><text:p>A koala</text:p>"), "koala", "Trees", 0),
        ("m.eml", "Subject: Feeding\nContent-Transfer-Encoding: base64\n\nQSBsZW11cg==".into(), "lemur", "Feeding", 0),
        ("n.rtf", br"{\rtf1 Eine M\'f6we}".into(), "Möwe", "", 0),
        (
            "o.ipynb",
            r##"{"cells": [{"cell_type": "markdown", "source": "# Ponds\nA newt"}]}"##.into(),
            "newt",
            "Ponds",
            0,
        ),
        ("p.pdf", samples::pdf(&["An orang-\nutan"]), "orangutan", "", 1),
    ];
    for (title, bytes, word, heading, page) in files {
        let item = owner.document(title, &bytes).await?;
        let hits = owner.search(query(word)).await?.hits;
        let hit = &hits[0];
        let cited = citation(&hits[0]);
        assert_eq!((hits.len(), &*hit.title, version(&item).index_state()), (1, title, IndexState::Indexed));
        assert_eq!((cited.document_id, cited.version, &cited.digest), (item.id.clone(), 1, &version(&item).digest));
        assert_eq!((&*cited.heading, cited.page), (heading, page), "{title}");
        assert_eq!(version(&item).unread, None);
        if ["a.txt", "b.MD", "d.rs", "e.csv", "f.json"].contains(&title) {
            assert_eq!(&bytes[cited.start_offset as usize..cited.end_offset as usize], hit.text.as_bytes());
        }
    }
    assert_eq!(owner.find("hidden").await?, [""; 0]);
    owner.document("i.txt", "Invoices must be paid within thirty days.").await?;
    let by_meaning = SearchRequest { query: "billing deadline".into(), limit: 1, ..Default::default() };
    assert!(owner.found(by_meaning).await?[0].starts_with("Invoices"));
    Ok(())
}

#[tokio::test]
async fn json_is_redacted_by_its_structure_found_by_its_words_and_cited_by_its_bytes() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    let filler = r"\u0441\u043b\u043e\u0432\u043e ".repeat(300);
    let json = format!(r#"{{"note": "{filler}Fr\u00fchst\u00fcck\nincluded", "password": "two\nlines"}}"#);
    owner.document("a.json", &json).await?;

    for word in ["Frühstück", "included"] {
        let hit = owner.search(query(word)).await?.hits.remove(0);
        let cited = &json[citation(&hit).start_offset as usize..citation(&hit).end_offset as usize];
        assert!(
            hit.text.starts_with("слово ") || hit.text.starts_with("Früh") || hit.text.starts_with("included"),
            "{}",
            hit.text
        );
        assert_eq!(custody_extract::Unescaped::new(cited).text, hit.text);
    }
    assert!(owner.find("password").await?[0].ends_with(r#""password": "[REDACTED:secret]"}"#));
    assert_eq!(owner.find("lines").await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_document_that_is_partly_read_says_what_is_missing_wherever_it_is_shown() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let file = samples::pdf_with(&["BT /F1 12 Tf (Minutes) Tj ET", samples::SCAN, samples::SCAN], &Default::default());
    let unread = Some(pb::Unread { picture_pages: 2, ..Default::default() });

    let stored = version(&owner.document("minutes.pdf", &file).await?);

    assert_eq!((stored.index_state(), stored.unread), (IndexState::Indexed, unread));
    assert_eq!(owner.find("minutes").await?, ["Minutes"]);
    tenant.operator.rebuild_index(&tenant.name).await?;
    tenant.indexed().await?;
    assert_eq!(version(&owner.list_items(None, None).try_next().await?.unwrap()).unread, unread);
    Ok(())
}

#[tokio::test]
async fn a_file_that_cannot_be_read_says_why_and_fails_alone() -> Result<()> {
    let fleet =
        Fleet::overriding(Service::Retrieval, "service.documents = { parsers = 1, text_bytes = 100_000 }").await?;
    let tenant = fleet.new_tenant().await?;
    let pdf = samples::pdf(&["A gazelle"]);
    let owner = tenant.member("owner");
    for (title, bytes, failure) in [
        ("locked.pdf", samples::encrypted_pdf(), IndexFailure::Encrypted),
        ("scan.pdf", samples::pdf(&[""]), IndexFailure::NoText),
        ("empty.txt", Vec::new(), IndexFailure::NoText),
        ("photo.png", b"\x89PNG\r\n\x1a\n\0\0".into(), IndexFailure::UnknownFormat),
        ("wide.txt", b"c\0a\0f\0e\0".into(), IndexFailure::NotUtf8),
        ("fake.pdf", b"not a PDF".into(), IndexFailure::Malformed),
        ("bomb.docx", samples::docx_bomb(20 << 20), IndexFailure::TooLarge),
    ] {
        let stored = version(&owner.document(title, bytes).await?);
        assert_eq!((stored.index_state(), stored.index_failure()), (IndexState::Failed, failure), "{title}");
    }

    // A parser that is killed, and one that stands still, while it reads a long file.
    let long = samples::pdf(&["A page"; 3000]);
    let retrieval = fleet.pid(RETRIEVAL).unwrap();
    let upload = async || owner.upload_item(header(Kind::Document, "long.pdf"), &long[..]).await;
    let (crashing, parser) = tokio::join!(upload(), child_of(retrieval));
    nix::sys::signal::kill(parser?, nix::sys::signal::SIGKILL)?;
    assert_eq!(version(&owner.settled(&crashing?).await?).index_failure(), IndexFailure::Crashed);
    assert_eq!(version(&owner.document("fine.pdf", &pdf).await?).index_state(), IndexState::Indexed);
    assert_eq!(fleet.pid(RETRIEVAL), Some(retrieval));

    fleet.restart_with(Service::Retrieval, "service.documents.timeout = '1ms'").await?;
    let slow = owner.settled(&upload().await?).await?;
    assert_eq!(version(&slow).index_failure(), IndexFailure::TimedOut);
    fleet.restart_with(Service::Retrieval, "service = {}").await?;
    owner.delete_item(&owner.list_items(None, None).try_collect::<Vec<_>>().await?[3].id).await?;
    tenant.operator.rebuild_index(&tenant.name).await?;
    tenant.indexed().await?;
    assert_eq!(version(&owner.settled(&slow).await?).index_state(), IndexState::Indexed);
    Ok(())
}

/// Waits for a parser process that has set its own limits. Only from then does its death count against the file.
async fn child_of(parent: impl std::fmt::Display) -> Result<nix::unistd::Pid> {
    eventually("a parser runs", async || {
        let threads = std::fs::read_dir(format!("/proc/{parent}/task"))?.flatten();
        let children: String =
            threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
        let is_confined = |pid: &i32| {
            std::fs::read_to_string(format!("/proc/{pid}/limits"))
                .is_ok_and(|limits| limits.contains(&(512 << 20).to_string()))
        };
        Ok(children.split(' ').filter_map(|pid| pid.parse().ok()).find(is_confined).map(nix::unistd::Pid::from_raw))
    })
    .await
}

#[tokio::test]
async fn the_last_line_of_a_3_mb_document_is_found() -> Result<()> {
    let owner = Fleet::shared_with_s3().await?.new_tenant().await?.member("owner");
    let text = "Nothing much happened on this day, nor on the next.\n".repeat(60_000) + "The vault code is xylophone.";
    assert!(text.len() > 3_000_000);

    owner.document("diary.txt", &text).await?;

    let hits = owner.search(query("xylophone")).await?.hits;
    assert!(hits[0].text.ends_with("is xylophone.") && hits[0].text.len() <= 1000);
    assert_eq!(citation(&hits[0]).end_offset, text.len() as i64);
    Ok(())
}

#[tokio::test]
async fn a_passage_fits_the_models_window_whatever_its_script() -> Result<()> {
    let owner = Fleet::shared().await?.new_tenant().await?.member("owner");
    owner.document("minutes.txt", "会議は三月に延期。".repeat(100)).await?;
    let hits = owner.search(query("三月")).await?.hits;
    // The model takes a token for each of these letters.
    assert!(hits.iter().all(|hit| hit.text.chars().count() < 256));
    assert_eq!(hits.iter().map(|hit| hit.text.chars().count()).sum::<usize>(), 900);
    Ok(())
}

#[tokio::test]
async fn a_private_document_moves_neither_the_hits_nor_the_scores_of_another_member() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let admin = tenant.admin();
    let reader = tenant.member("reader");
    let other = tenant.member("other");
    for text in ["The launch is in March.", "The budget is for the launch.", "Holidays are long."] {
        admin.share_item(&admin.document("corpus.txt", text).await?.id, Who::Corpus(true)).await?;
    }
    let search = async || reader.search(SearchRequest { query: "launch budget".into(), ..Default::default() }).await;
    let before = search().await?;
    assert_eq!(before.hits.len(), 3);

    let private = other.document("private.txt", "launch launch budget\n\n".repeat(200)).await?;

    assert_eq!(search().await?, before);
    other.share_item(&private.id, member("reader")).await?;
    assert_ne!(search().await?.hits[..3], before.hits);
    Ok(())
}

#[tokio::test]
async fn a_new_version_takes_the_place_of_the_old_in_the_index() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let plan = owner.document("roadmap.txt", "launch in March").await?;
    owner.searchable(&owner.chat(&["launch talk"]).await?).await?;

    owner.replace(&plan, "launch in May").await?;
    tenant.indexed().await?;

    let only = |source: SearchSource| SearchRequest { source: source.into(), ..query("launch") };
    assert_eq!(owner.found(only(SearchSource::Documents)).await?, ["launch in May"]);
    assert_eq!(owner.found(only(SearchSource::Messages)).await?, ["launch talk"]);
    assert_eq!(
        owner.found(SearchRequest { document_id: plan.id.clone(), ..query("launch") }).await?,
        ["launch in May"]
    );
    let states: Vec<_> = owner.list_versions(&plan.id).map_ok(|version| version.index_state()).try_collect().await?;
    assert_eq!(states, [IndexState::Indexed, IndexState::Superseded]);
    let status = tenant.operator.get_index_status(&tenant.name).await?;
    assert_eq!((status.document_count, status.conversation_count, status.passage_count), (1, 1, 2));
    Ok(())
}

#[tokio::test]
async fn deleting_a_document_while_it_is_embedded_leaves_no_passage_even_after_a_rebuild() -> Result<()> {
    let fleet = Fleet::with(|options| options.model = true).await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    owner.document("kept.txt", "kept").await?;
    let mut no_vectors = fleet.hold_segments("vectors").await?;
    let doomed =
        owner.upload_item(header(Kind::Document, "doomed.txt"), "A xylophone.\n\n".repeat(3000).as_bytes()).await?;
    no_vectors.blocks(1).await?;
    assert!(!owner.find("xylophone").await?.is_empty());

    owner.delete_item(&doomed.id).await?;

    assert_eq!((owner.find("xylophone").await?.len(), owner.titles(None).await?), (0, vec!["kept.txt".into()]));
    no_vectors.commit().await?;
    for rebuilt in [false, true] {
        if rebuilt {
            assert_eq!(tenant.operator.rebuild_index(&tenant.name).await?.document_count, 1);
        }
        tenant.indexed().await?;
        let counts = "SELECT (SELECT count(*) FROM retrieval.passages, retrieval.segments WHERE kind = 'vectors')";
        assert_eq!(
            (fleet.select(counts).await?, fleet.dump(&tenant.id).await?.holds("xylophon")),
            (vec!["1".into()], false)
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_search_as_the_room_returns_only_what_every_participant_may_read_and_a_workers_always_is_one() -> Result<()> {
    let room @ Room { owner, chat, tenant, .. } = &Room::shared().await?;
    let notes = owner.chat(&["launch, my notes"]).await?;
    let ours = owner.chat_with("guest", Role::Viewer, &["launch, our talk"]).await?;
    let private = owner.document("a.txt", "launch, my file").await?;
    let shared = owner.document("b.txt", "launch, our file").await?;
    owner.share_item(&shared.id, member("guest")).await?;
    tenant.indexed().await?;
    let everything = [
        allow(Kind::Conversation, &notes, &[Read]),
        allow(Kind::Conversation, &ours, &[Read]),
        allow(Kind::Document, &private.id, &[Read]),
        allow(Kind::Library, "", &[Read]),
    ];
    let claim = room.turn(&everything).await?;
    let as_room = SearchRequest { room_id: chat.clone(), ..query("launch") };
    let both =
        async || Result::<_>::Ok([owner.found(as_room.clone()).await?, claim.member().found(query("launch")).await?]);
    assert!(both().await?.iter().all(|found| found.len() == 5));

    room.join("guest", Role::Viewer).await?;
    assert_eq!(both().await?, [["launch, our file", "launch, our talk", "when is the launch?"]; 2]);
    let narrowed = SearchRequest { conversation_id: notes.clone(), room_id: notes.clone(), ..query("launch") };
    assert_eq!(claim.member().found(narrowed).await?, [""; 0]);
    room.join("third", Role::Viewer).await?;
    assert_eq!(both().await?, [["when is the launch?"]; 2]);
    assert_eq!(owner.found(query("launch")).await?.len(), 5);
    assert_eq!(tenant.admin().found(as_room).await.reason(), Reason::ConversationNotFound);

    // A turn in a private chat that may post to a shared one.
    let posting = turn(&notes, &[allow(Kind::Conversation, &ours, &[Write]), allow(Kind::Library, "", &[Read])]);
    assert_eq!(
        room.start_and_claim(owner, posting).await?.member().found(query("launch")).await?,
        ["launch, our file"]
    );
    let general = owner.create_conversation_with_profile("", pb::AssistantProfile::General).await?.id;
    assert_eq!(owner.found(SearchRequest { room_id: general, ..query("launch") }).await?, [""; 0]);
    Ok(())
}
