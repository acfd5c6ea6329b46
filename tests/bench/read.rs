//! A read and an access check, in a fleet with ten times the entries, conversations and members of another.
//! One room in each has all its members, and so ten times the participants and the length too.

use anyhow::{Result, ensure};
use custody_proto::fleet::v1::{self as fleet, access_service_client::AccessServiceClient};
use custody_tests::{Chats, Fleet, Member, RETRIEVAL, Role, Service, pb};
use futures::{StreamExt, TryStreamExt, stream};
use tonic::transport::Channel;

use crate::{
    load,
    report::{Targets, heading, median, milliseconds},
};

const MEMBERS: usize = 50;
const CHATS: usize = 10;
const ENTRIES: usize = 100;
const ROUNDS: usize = 1000;

struct Side {
    _fleet: Fleet,
    tenant: String,
    speakers: Vec<(Member, Vec<String>)>,
    room: String,
    access: AccessServiceClient<Channel>,
}

pub async fn run() -> Result<()> {
    let mut sides = [Side::fill(MEMBERS).await?, Side::fill(10 * MEMBERS).await?];
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let [few, many] = &mut sides;
        let own = [few.time(round, false).await?, many.time(round, false).await?];
        let shared = [few.time(round, true).await?, many.time(round, true).await?];
        rounds.push([0, 1].map(|side| [own[side], shared[side]].concat()));
    }
    let mut targets = Targets::default();
    heading(&format!("By the entries in the fleet, median of {ROUNDS}"), &["50,000", "500,000", "ratio", "at most"]);
    for (at, name) in
        ["the last 50 entries, ms", "an access check, ms", "the last 50 of the room, ms", "a check in the room, ms"]
            .into_iter()
            .enumerate()
    {
        let [few, many] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side][at])));
        targets.print(name, &[few, many], many / few, 1.2);
    }
    targets.check()
}

impl Side {
    async fn fill(members: usize) -> Result<Self> {
        let fleet = Fleet::own().await?;
        fleet.stop(RETRIEVAL).await?;
        let tenant = fleet.new_tenant().await?;
        let speakers = load::speakers(&tenant, members, CHATS).await?;
        let chats = speakers.iter().flat_map(|(member, chats)| chats.iter().map(move |chat| (member, chat)));
        let appends = stream::iter(chats).map(|(member, chat)| load::append(member, chat, 0, ENTRIES));
        appends.buffered(8).try_collect::<()>().await?;
        let host = tenant.admin();
        let room = tenant.admin().chat(&[]).await?;
        for number in 0..members {
            host.share_conversation(&room, &format!("member {number}"), Role::Viewer).await?;
            load::append(&host, &room, 0, ENTRIES).await?;
        }
        for statement in ["VACUUM ANALYZE", "CHECKPOINT"] {
            fleet.sql(statement).await?;
        }
        let access = AccessServiceClient::new(fleet.config("retrieval").channel(&fleet.url(Service::Journal, 0)?)?);
        Ok(Self { _fleet: fleet, tenant: tenant.name, speakers, room, access })
    }

    /// Times one round. Successive rounds go through all the members and their conversations.
    async fn time(&mut self, round: usize, in_room: bool) -> Result<[f64; 2]> {
        let number = round % self.speakers.len();
        let (member, chats) = &self.speakers[number];
        let chat = if in_room { &self.room } else { &chats[round / self.speakers.len() % CHATS] };
        let last = pb::ListEntriesRequest {
            conversation_id: chat.clone(),
            backwards: true,
            page_size: 50,
            ..Default::default()
        };
        let read = async {
            ensure!(member.entries().list_entries(last).await?.get_ref().entries.len() == 50, "a read fell short");
            Ok(())
        };
        let identity = Some(fleet::principal::Identity::Subject(format!("member {number}")));
        let check = fleet::CheckAccessRequest {
            principal: Some(fleet::Principal { tenant: self.tenant.clone(), identity }),
            permission: fleet::Permission::ReadConversation.into(),
            resource_id: chat.clone(),
        };
        Ok([milliseconds(read).await?, milliseconds(self.access.check_access(check)).await?])
    }
}
