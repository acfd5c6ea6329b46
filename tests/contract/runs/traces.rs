use custody_tests::{entry::*, run::*, *};
use futures::TryStreamExt;
use pb::{PayloadState::*, reference::Target};
use prost_reflect::{DescriptorPool, Kind as Type, MessageDescriptor};

/// The fields that could hold text, at any depth.
fn open_fields(message: &MessageDescriptor) -> Vec<String> {
    let fields = message.fields().flat_map(|field| match field.kind() {
        Type::Message(inner) => open_fields(&inner),
        Type::String | Type::Bytes => vec![format!("{}.{}", message.name(), field.name())],
        _ => vec![],
    });
    fields.collect()
}

#[tokio::test]
async fn no_field_of_a_step_takes_text() -> Result<()> {
    let schema =
        DescriptorPool::decode(custody_proto::DESCRIPTORS)?.get_message_by_name("custody.journal.v1.Step").unwrap();
    let expected = ["EntryReference.conversation_id", "EntryReference.entry_id", "Resource.id", "Resource.digest"];
    assert_eq!(open_fields(&schema), expected);
    let room = Room::shared().await?;
    let claim = room.turn(&[]).await?;
    let words = "thirty-two bytes of a model said";
    let entry =
        |conversation_id, entry_id| Target::Entry(pb::EntryReference { conversation_id, sequence: 1, entry_id });
    let digested = pb::Resource { digest: words.into(), ..resource(Kind::Document, &new_id()) };

    for (target, field) in [
        (entry(words.into(), new_id()), "entry.conversation_id"),
        (entry(new_id(), words.into()), "entry.entry_id"),
        (Target::Resource(resource(Kind::Document, words)), "resource.id"),
        (Target::Resource(digested), "resource.digest"),
    ] {
        let refusal = claim.record_steps(vec![step([]), step([target])]).await.refusal();
        assert_eq!(refusal.metadata("field"), Some(&*format!("steps[1].references[0].{field}")));
    }
    assert_eq!(room.owner.list_steps(&run_of(&claim).id).try_collect::<Vec<_>>().await?, []);
    Ok(())
}

#[tokio::test]
async fn steps_are_numbered_across_attempts_and_a_claim_reads_only_its_own_runs() -> Result<()> {
    let room = Room::shared().await?;
    let first = room.turn(&[]).await?;
    let other = room.run_task(task(&room.chat)).await?;
    let id = run_of(&first).id;
    let status = pb::StepStatus::Failed.into();
    let error_class = ErrorClass::TimedOut.into();
    let failed = pb::Step { status, error_class, input_tokens: 12, ..step([]) };
    first.record_steps(vec![step([]), failed.clone()]).await?;
    first.fail(ErrorClass::TimedOut, true).await?;
    let second = room.claim(&id).await?;

    assert_eq!(second.record_steps(vec![step([])]).await?, 3);

    let steps: Vec<_> = second.member().list_steps(&id).try_collect().await?;
    assert_eq!(Vec::from_iter(steps.iter().map(|step| (step.number, step.attempt))), [(1, 1), (2, 1), (3, 2)]);
    assert_eq!(steps[1], pb::Step { number: 2, attempt: 1, ..failed });
    assert_eq!(other.member().list_steps(&id).try_next().await.reason(), Reason::RunNotFound);
    Ok(())
}

#[tokio::test]
async fn following_a_reference_checks_the_reader_and_says_what_is_gone() -> Result<()> {
    let room @ Room { owner, chat, tenant, .. } = &Room::shared().await?;
    let viewer = room.join("viewer", Role::Viewer).await?;
    let private = owner.chat(&["a private note"]).await?;
    let lender = tenant.member("lender");
    let lent = lender.chat_with("owner", Role::Viewer, &["a lent note"]).await?;
    let claim = room.turn(&[]).await?;
    claim.member().append(chat, [message("in March"), call("c1", "{}")]).await?;
    let here = owner.read(chat).await?;
    let id = run_of(&claim).id;
    let targets = [
        pointer(chat, &here[1]),
        pointer(chat, &here[2]),
        pointer(&private, &owner.read(&private).await?[0]),
        pointer(&lent, &owner.read(&lent).await?[0]),
    ];
    claim.record_steps(vec![step(targets)]).await?;
    let follow = async |reader: &Member| {
        let mut states = Vec::new();
        for index in 0..4 {
            let found = reader.follow_reference(&id, 1, index).await?;
            assert_eq!(found.entry.is_some(), found.state() == Available);
            states.push(found.state());
        }
        anyhow::Ok(states)
    };

    assert_eq!(follow(owner).await?, [Available; 4]);
    assert_eq!(follow(&viewer).await?, [Available, Redacted, Redacted, Redacted]);
    assert_eq!(text(&viewer.follow_reference(&id, 1, 0).await?.entry.unwrap()), "in March");
    assert!(!format!("{:?}", viewer.list_steps(&id).try_next().await?).contains(&private));

    owner.append(chat, [retraction(2)]).await?;
    owner.delete_conversation(&private).await?;
    lender.unshare_conversation(&lent, "owner").await?;
    assert_eq!(follow(owner).await?, [PayloadUnavailable, Available, PayloadUnavailable, Redacted]);
    assert_eq!(follow(&viewer).await?, [PayloadUnavailable, Redacted, Redacted, Redacted]);
    assert_eq!(owner.follow_reference(&id, 1, 4).await.reason(), Reason::FieldInvalid);
    Ok(())
}
