use custody_client::Items;
use custody_tests::{entry::*, run::Room, *};
use futures::{TryStreamExt, channel::mpsc};
use tokio::task::JoinHandle;

type Watch = Items<pb::WatchEntriesResponse>;

async fn watch(member: &Member, chat: &str) -> Result<Watch> {
    let request = pb::WatchEntriesRequest {
        conversation_id: chat.into(),
        after_sequence: None,
        partial_answers: true,
        presence: true,
    };
    Ok(member.watch_room(request).await?)
}

fn start_answer(
    writer: &Member,
    chat: &str,
) -> (mpsc::UnboundedSender<String>, JoinHandle<custody_client::Result<()>>) {
    let (sender, pieces) = mpsc::unbounded();
    let writer = writer.clone();
    let chat = chat.to_owned();
    (sender, tokio::spawn(async move { writer.stream_answer(&chat, "message-1", pieces).await }))
}

/// What a screen shows of one answer, and every piece that it was sent.
#[derive(Default)]
struct Screen {
    text: String,
    pieces: Vec<pb::PartialAnswer>,
}

impl Screen {
    async fn follow(&mut self, watch: &mut Watch, until: impl Fn(&Self) -> bool) -> custody_client::Result<()> {
        while !until(self) {
            let next = tokio::time::timeout(std::time::Duration::from_secs(60), watch.try_next()).await;
            for piece in next.expect("the watch should send more")?.unwrap_or_default().partial_answers {
                if piece.restarts {
                    self.text.clear();
                }
                self.text += &piece.text;
                self.pieces.push(piece);
            }
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.pieces.last().is_some_and(|piece| piece.ended)
    }
}

#[tokio::test]
async fn another_replicas_watch_sees_an_answer_as_it_streams_without_a_key_that_spans_pieces() -> Result<()> {
    let fleet = Fleet::own().await?;
    let room @ Room { owner, chat, tenant, .. } = &Room::empty(&fleet).await?;
    room.join("guest", Role::Viewer).await?;
    let far = fleet.second_journal().await?.member(&tenant.name, "guest")?;
    let claim = room.turn(&[]).await?;
    let key = fake_key();
    let (pieces, writing) = start_answer(claim.member(), chat);
    pieces.unbounded_send(format!("xylostream use {}", &key[..12]))?;

    // This watch opens partway through the answer.
    let mut watch = watch(&far, chat).await?;
    let mut screen = Screen::default();
    screen.follow(&mut watch, |screen| !screen.text.is_empty()).await?;
    assert_eq!(screen.text, "xylostream use ");
    pieces.unbounded_send(format!("{} or password = \"correct horse ", &key[12..]))?;
    screen.follow(&mut watch, |screen| screen.text.ends_with("= ")).await?;
    pieces.unbounded_send("7battery\" today".into())?;
    drop(pieces);
    writing.await??;
    screen.follow(&mut watch, Screen::has_ended).await?;

    assert_eq!(screen.text, "xylostream use [REDACTED:secret] or password = \"[REDACTED:secret]\" today");
    assert!(screen.pieces.iter().all(|piece| !piece.restarts));
    let first = &screen.pieces[0];
    assert_eq!(
        (&first.author_id, &first.run_id, &*first.external_id),
        (&owner.get_self().await?.id, &run::run_of(&claim).id, "message-1")
    );
    assert_eq!(owner.read(chat).await?, []);
    assert!(!fleet.dump(&tenant.id).await?.holds("xylostream"));
    assert_eq!(fleet.valkey_cli().arg("--scan").output()?.stdout.trim_ascii(), b"");
    Ok(())
}

#[tokio::test]
async fn a_partial_answer_passes_only_while_its_writer_and_its_watcher_have_access() -> Result<()> {
    let room @ Room { owner, chat, .. } = &Room::empty(Fleet::shared().await?).await?;
    let viewer = room.join("viewer", Role::Viewer).await?;
    let writer = room.join("writer", Role::Contributor).await?;
    assert_eq!(start_answer(&viewer, chat).1.await?.reason(), Reason::ParticipantRoleTooLow);
    let mut watches = [watch(&viewer, chat).await?, watch(owner, chat).await?];
    let [mut removed, mut staying] = [Screen::default(), Screen::default()];
    let (pieces, writing) = start_answer(&writer, chat);
    pieces.unbounded_send("one ".into())?;
    removed.follow(&mut watches[0], |screen| screen.text == "one ").await?;

    owner.unshare_conversation(chat, "viewer").await?;
    pieces.unbounded_send("two ".into())?;
    staying.follow(&mut watches[1], |screen| screen.text == "one two ").await?;
    assert_eq!(removed.follow(&mut watches[0], |_| false).await.reason(), Reason::ConversationNotFound);
    assert_eq!(removed.text, "one ");

    owner.unshare_conversation(chat, "writer").await?;
    _ = pieces.unbounded_send("three ".into());
    assert_eq!(writing.await?.reason(), Reason::ConversationNotFound);
    staying.follow(&mut watches[1], Screen::has_ended).await?;
    assert!(staying.pieces.iter().all(|piece| !piece.text.contains("three")));
    Ok(())
}

#[tokio::test]
async fn a_watch_tells_when_someone_starts_typing_and_when_that_expires() -> Result<()> {
    let fleet =
        Fleet::overriding(Service::Journal, "service.presence = { here = '10m', typing = '2s', run = '10m' }").await?;
    let room @ Room { owner, chat, .. } = &Room::empty(&fleet).await?;
    let guest = room.join("guest", Role::Contributor).await?;
    let mut watch = watch(owner, chat).await?;
    let mut sees = async |typing: &[bool]| {
        eventually("presence changes", async || {
            let seen = watch.try_next().await?.and_then(|response| response.presence).filter(|seen| seen.available);
            Ok(seen.filter(|seen| Vec::from_iter(seen.presences.iter().map(|one| one.typing)) == typing))
        })
        .await
    };
    sees(&[]).await?;

    let typing = pb::Presence { typing: true, ..Default::default() };
    eventually("it is set", async || Ok(guest.set_presence(chat, typing.clone()).await?.then_some(()))).await?;
    assert_eq!(sees(&[true]).await?.presences[0].member_id, guest.get_self().await?.id);
    sees(&[false]).await?;
    owner.unshare_conversation(chat, "guest").await?;
    sees(&[]).await.map(drop)
}

#[tokio::test]
async fn a_rating_is_its_members_own_and_goes_with_its_answer() -> Result<()> {
    use pb::Verdict::{Bad, Good, Unspecified};
    let room @ Room { owner, chat, tenant, fleet, .. } = &Room::empty(Fleet::shared().await?).await?;
    let guest = room.join("guest", Role::Viewer).await?;
    owner.append(chat, [message("q"), answer("a"), answer("b"), answer("c")]).await?;
    let ratings = async |member: &Member| {
        member
            .list_ratings(chat)
            .map_ok(|rating| (rating.sequence, rating.verdict(), rating.comment))
            .try_collect::<Vec<_>>()
            .await
    };
    guest.rate_answer(chat, 2, Good, "").await?;
    guest.rate_answer(chat, 2, Bad, &format!("it showed {}", fake_key())).await?;
    guest.rate_answer(chat, 3, Bad, "xyloquote").await?;
    guest.rate_answer(chat, 4, Good, "").await?;
    assert_eq!((ratings(&guest).await?.len(), ratings(owner).await?.len()), (3, 0));

    guest.rate_answer(chat, 4, Unspecified, "").await?;
    owner.append(chat, [retraction(3)]).await?;

    assert_eq!(ratings(&guest).await?, [(2, Bad, "it showed [REDACTED:secret]".into())]);
    assert!(!fleet.dump(&tenant.id).await?.holds("xyloquote"));
    for sequence in [1, 3, 9] {
        assert_eq!(guest.rate_answer(chat, sequence, Good, "").await.reason(), Reason::EarlierEntryMissing);
    }
    Ok(())
}
