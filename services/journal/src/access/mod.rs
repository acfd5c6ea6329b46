//! The one place that decides who may do what.
//!
//! A permit is the evidence of a decision, and owns the transaction that the decision was made in.
//! A permit to write holds the locks that a revocation takes, in this order: a shared turn on the
//! member, and then the conversation's row. So a revocation waits for the write, or the write
//! sees the revocation.

mod conversation;
mod grpc;
mod member;
mod readable;

pub use conversation::{Contribute, Leave, Manage, Permit, Read, Seat, change, check, contributors, end, recheck};
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor, Event, Resource},
    caller::Caller,
    ids::{self, TenantId},
    names::Subject,
};
pub use member::{Act, Administer, MemberPermit, act, act_on_self, administer, administer_member};
pub use readable::conversations as readable_conversations;
use uuid::Uuid;

use crate::Journal;

/// Why a member may not do something. It becomes an error only by being audited.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denial {
    Suspended,
    NotAdministrator,
    NotParticipant,
    RoleTooLow { needed: &'static str },
    NotTheAuthor,
}

impl Denial {
    /// Commits the denial's event in a transaction of its own. The caller must hold no other.
    pub async fn audit(self, journal: &Journal, caller: &Caller, action: Action, resource: Resource) -> Error {
        let record = async {
            let mut tx = journal.tenants.begin(&caller.tenant).await?;
            let member = crate::member::ensure(&mut tx, &caller.subject).await?;
            Event::new(&tx, Actor::Member(member), action, resource).denied().record(&mut tx).await?;
            tx.commit().await
        };
        let recorded: Result<()> = record.await;
        recorded.err().unwrap_or_else(|| self.error())
    }

    fn error(self) -> Error {
        match self {
            Self::Suspended => {
                Error::new(Reason::MemberSuspended, "this member is suspended; an administrator can reinstate them")
            }
            Self::NotAdministrator => {
                Error::new(Reason::AdministratorRequired, "only an administrator of the tenant may do this")
            }
            Self::NotParticipant => Error::new(
                Reason::ConversationNotFound,
                "this member has no such conversation; check the id, or ask its owner to share it",
            ),
            Self::RoleTooLow { needed } => Error::new(
                Reason::ParticipantRoleTooLow,
                format!("only {needed} of the conversation may do this; ask its owner"),
            ),
            Self::NotTheAuthor => {
                Error::new(Reason::NotTheAuthor, "only an entry's author, or the conversation's owner, may retract it")
            }
        }
    }
}

/// The turn that a member's writes share, and that a change to the member takes.
fn turn_of(tenant: TenantId, subject: &Subject) -> Uuid {
    ids::hashed(&[b"member", tenant.0.as_bytes(), subject.as_str().as_bytes()])
}
