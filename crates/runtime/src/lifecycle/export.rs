//! A service's part of a member's export.

use std::{num::NonZeroU16, sync::Arc, time::Duration};

use custody_proto::common::v1::{
    ExportOwnDataRequest, ExportOwnDataResponse as Piece, export_service_server::ExportService,
};
use tonic::Request;

use super::{Coordinator, Steward, rows};
use crate::{
    Context, Reply, Result,
    call::{
        caller::Caller,
        load::Slots,
        stream::{Outgoing, Patience, Responses},
    },
    input::ids,
    record::audit::{Action, Actor, Event, Resource},
    store::Db,
};

const AT_ONCE: NonZeroU16 = NonZeroU16::new(8).unwrap();
const STALL: Duration = Duration::from_secs(600);
const PIECE_BYTES: usize = 1 << 20;

/// The outgoing stream of an export, which carries files one after another.
pub struct Archive(Outgoing<Piece>);

impl Archive {
    /// Starts a file. Returns the stream to send its bytes on, and a function that wraps a chunk of them in a message.
    pub async fn start(&mut self, path: String) -> Result<(&mut Outgoing<Piece>, fn(Vec<u8>) -> Piece)> {
        self.0.send(Piece { path, data: Vec::new() }).await?;
        Ok((&mut self.0, |data| Piece { path: String::new(), data }))
    }

    pub(super) async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for data in bytes.chunks(PIECE_BYTES) {
            self.0.send(Piece { path: String::new(), data: data.to_vec() }).await?;
        }
        Ok(())
    }
}

pub(crate) struct Exporter {
    db: Db,
    coordinator: Arc<dyn Coordinator>,
    steward: Arc<dyn Steward>,
    slots: Slots,
    patience: Patience,
}

impl Exporter {
    pub fn new(context: &Context, coordinator: Arc<dyn Coordinator>, steward: Arc<dyn Steward>) -> Self {
        let slots = Slots::new("its limit of exports", AT_ONCE);
        let patience = Patience::new(context, STALL);
        Self { db: context.db.clone(), coordinator, steward, slots, patience }
    }
}

#[tonic::async_trait]
impl ExportService for Exporter {
    type ExportOwnDataStream = Responses<Piece>;

    async fn export_own_data(&self, request: Request<ExportOwnDataRequest>) -> Reply<Self::ExportOwnDataStream> {
        let caller = Caller::of(&request)?;
        let db = self.db.clone();
        let coordinator = self.coordinator.clone();
        let steward = self.steward.clone();
        let (tenant, member) = coordinator.identify(&caller).await?;
        let slot = self.slots.take(tenant, member)?;
        let mut tx = db.begin(tenant).await?;
        Event::new(&tx, Actor::Member(member), Action::MemberExport, Resource::Member(member)).record(&mut tx).await?;
        tx.commit().await?;
        let noted = coordinator.note_export(tenant, member, &[]).await?;
        let asked = coordinator.clone();
        let orders = ids::parse_all("order_ids", &noted.order_ids)?;
        let overdue = ids::parse_all("overdue_ids", &noted.overdue_ids)?;
        let confirm = move || {
            let coordinator = asked.clone();
            let caller = caller.clone();
            async move { coordinator.identify(&caller).await.map(drop) }
        };
        Ok(self.patience.respond(slot, confirm, move |out| async move {
            let mut archive = Archive(out);
            let whose = rows::Whose { tenant, member, readable: steward.readable(tenant, member).await?, overdue };
            rows::write_all(&db, &whose, &mut archive).await?;
            steward.export(tenant, member, &whose.overdue, &mut archive).await?;
            archive.0.drain().await?;
            coordinator.note_export(tenant, member, &orders).await.map(drop)
        }))
    }
}
