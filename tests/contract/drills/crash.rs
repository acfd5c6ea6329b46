use std::{cell::RefCell, collections::HashMap};

use custody_tests::{entry::*, *};
use futures::future::join_all;

#[tokio::test]
async fn kill_9_under_load_loses_no_acknowledged_entry() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.member("owner");
    for victims in [&[JOURNAL][..], &[Process::Postgres, JOURNAL]] {
        let chat = owner.chat(&[]).await?;
        let acknowledged = RefCell::new(Vec::new());
        let writers = join_all((0..16).map(async |writer| {
            for count in 0..10_000 {
                let text = format!("{writer}/{count}");
                let Ok(reply) = owner.entries().append_entries(append(&chat, [message(&text), message(&text)])).await
                else {
                    return;
                };
                acknowledged
                    .borrow_mut()
                    .extend(reply.into_inner().entries.into_iter().map(|made| (made, text.clone())));
            }
            panic!("the kill came after the load");
        }));
        let kill = async {
            eventually("the load is on", async || Ok((acknowledged.borrow().len() >= 400).then_some(()))).await?;
            for victim in victims {
                fleet.kill(*victim).await?;
            }
            Result::<()>::Ok(())
        };
        tokio::join!(writers, kill).1?;
        for victim in victims {
            fleet.start(*victim).await?;
        }

        let entries = owner.read(&chat).await?;
        assert_eq!(sequences(&entries), Vec::from_iter(1..=entries.len() as i64));
        assert!(entries.chunks(2).all(|batch| batch.len() == 2 && text(&batch[0]) == text(&batch[1])));
        let stored: HashMap<_, _> = entries.iter().map(|entry| (&entry.id, (entry.sequence, text(entry)))).collect();
        for (made, text) in acknowledged.take() {
            assert_eq!(stored.get(&made.id), Some(&(made.sequence, text)));
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_append_that_the_database_rejects_fails_none_of_its_group() -> Result<()> {
    let fleet = Fleet::own().await?;
    let owner = fleet.new_tenant().await?.member("owner");
    let chat = owner.chat(&[]).await?;
    fleet.sql("ALTER TABLE journal.entries ADD CHECK (position('poison' IN body) = 0)").await?;

    let texts = ["fine", "fine", "poison", "fine"].repeat(10);
    let outcomes = join_all(texts.iter().map(|text| owner.say(&chat, text))).await;

    assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false, true].repeat(10));
    assert_eq!(sequences(&owner.read(&chat).await?), Vec::from_iter(1..=30));
    Ok(())
}
