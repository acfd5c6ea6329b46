//! No text keeps itself, or what follows it, out of the index. `CUSTODY_SEED` chooses other texts.

use custody_tests::{library::*, memory::*, *};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

/// Marks of several scripts, spaces, joiners, letters that decompose, and what quotes or divides in SQL's arrays.
const AWKWARD: &str = "\u{64b}\u{651}\u{93f}\u{94d}\u{9be}\u{bc6}\u{5b4}\u{5bc}\u{e31}\u{301}\u{345}\u{fe0f}\u{20dd}\
                       \u{0}\t\n\r   \u{a0}\u{202f}\u{2028}\u{3000}\u{1680}\u{200b}\u{200c}\u{200d}\u{2060}\u{feff}\u{ad}\
                       \u{fdfa}\u{fe70}\u{a8}\u{37a}\u{130}\u{1f88}\u{ff9e}\u{1f1e6}\u{10ffff}\
                       '’\"\\{},._:;sSأहক会한1";

fn text(random: &mut StdRng, letters: usize) -> String {
    let awkward = Vec::from_iter(AWKWARD.chars());
    let letter = |_| match random.random_range(0..10) {
        0 => random.random(),
        1..=3 => char::from_u32(random.random_range(0..0x3100)).unwrap_or(' '),
        _ => *awkward.choose(random).unwrap(),
    };
    (0..letters).map(letter).collect()
}

#[tokio::test]
async fn any_unicode_in_any_indexed_field_is_indexed_and_stops_nothing() -> Result<()> {
    let seed = knob("CUSTODY_SEED", 1)?;
    let Project { tenant, owner, memories, .. } = Project::shared().await?;
    let random = &mut StdRng::seed_from_u64(seed);
    let chat = owner.chat(&[]).await?;
    let message = |_| {
        let speaker = text(random, 6);
        let letters = *[1, 2, 3, 40, 40, 700].choose(random).unwrap();
        let mut entry = entry::message(&text(random, letters));
        if let Some(pb::entry::Content::Message(message)) = &mut entry.content {
            // A name may hold no control character.
            message.speaker = speaker.replace(char::is_control, "");
        }
        entry
    };
    owner.append(&chat, Vec::from_iter((0..90).map(message))).await?;
    owner.say(&chat, "needle in a chat").await?;
    let memory = |_| Memory {
        title: format!("{}x", text(random, 8).replace(char::is_control, "")),
        ..note(&format!("{} needle", text(random, 60)))
    };
    memories.save_all(Vec::from_iter((0..20).map(memory))).await?;
    // A file with a NUL is not text.
    let mut words = |letters| text(random, letters).replace('\0', "");
    let documents = [
        ("a.txt", format!("needle\n\n{}", words(3000))),
        ("a.md", format!("# {}\n\nneedle {}\n\n## {}\n\n{}", words(20), words(300), words(20), words(300))),
        ("a.html", format!("<p>needle</p><h1>{}</h1><p>{}</p>", words(20), words(300))),
        ("a.json", serde_json::json!({ "needle": words(100), words(10): words(100) }).to_string()),
        ("a.csv", format!("needle,\"{}\"\nx,\"{}\"\n", words(10).replace('"', ""), words(100).replace('"', ""))),
        ("a.py", format!("needle = 1\n# {}\n", words(300))),
    ];
    for (name, content) in &documents {
        let found = version(&owner.document(name, content).await?);
        assert_eq!(
            found.index_state(),
            pb::IndexState::Indexed,
            "{name}, with seed {seed}: {:?}",
            found.index_failure()
        );
    }

    for rebuilt in [false, true] {
        if rebuilt {
            tenant.operator.rebuild_index(&tenant.name).await?;
        }
        tenant.indexed().await?;
        let hits = owner.search(query("needle")).await?.hits;
        let recalled =
            memories.found(rpb::SearchMemoriesRequest { limit: 100, ..ask("needle", SearchMode::Keyword) }).await?;
        assert_eq!((hits.len(), recalled.len()), (1 + documents.len(), 20), "with seed {seed}");
    }
    for _ in 0..30 {
        owner.search(rpb::SearchRequest { query: format!("{}x", words(12)), ..Default::default() }).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_words_around_a_mark_that_follows_a_space_are_found() -> Result<()> {
    let Project { owner, memories, .. } = Project::shared().await?;
    let texts = [
        ("أهلا ً بالضيوف", "بالضيوف"),
        ("नई क िताब मिली", "मिली"),
        ("আমার ব াড়ি দূরে", "দূরে"),
        ("புதிய க ோயில் அருகே", "அருகே"),
        ("בוקר ָ טוב", "טוב"),
    ];
    let chat = owner.chat(&texts.map(|(text, _)| text)).await?;
    owner.searchable(&chat).await?;
    for (text, word) in texts {
        owner.document("note.txt", text).await?;
        memories.add([text]).await?;
        assert_eq!(owner.found(query(word)).await?, [text; 2]);
        assert_eq!(memories.find(word).await?, [text]);
    }
    Ok(())
}
