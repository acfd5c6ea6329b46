//! The reasons for denying access. A denial is audited before it becomes the caller's error.

use custody_proto::journal::v1::ResourceKind;
use custody_runtime::{
    Error, Reason, Result,
    call::caller::{Caller, Claimant, Principal},
    input::ids::RunId,
    record::audit::{Action, Actor, Event, Resource},
    store::sql,
};

use crate::model::{self, directory::Directory};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denial {
    Suspended,
    NotAdministrator,
    NotParticipant,
    RoleTooLow { needed: &'static str },
    NotTheAuthor,
    NoSuchRun,
    NoSuchTask,
    ClaimInvalid,
    ClaimLost,
    NotGranted,
    OtherRevision,
    General(Bar),
    OperationWithheld,
    NotUsageViewer,
    NoSuchItem,
    NoSuchLink,
    NoSuchProject,
    RoomOutsideProject,
    RoomLacksAccess,
    NotTheOwner,
    NotMountable,
    DeletionForbidden,
}

/// Something that is forbidden in a General room: a conversation whose runs may see nothing private.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bar {
    Use(ResourceKind),
    Instructions,
    Task,
    WriteFromOutside,
}

/// Why a decision, or the work after it, ended early: access was denied, or something failed.
#[derive(Clone)]
pub enum Refusal {
    Denied(Denial),
    Failed(Error),
}

/// The result of an access decision whose denial has not been audited yet.
pub type Verdict<T> = Result<T, Refusal>;

impl Refusal {
    /// Separates a denial (the inner error) from a failure (the outer one), for a caller that carries on after a
    /// denial.
    pub fn split<T>(verdict: Verdict<T>) -> Result<Result<T, Denial>> {
        match verdict {
            Ok(allowed) => Ok(Ok(allowed)),
            Err(Self::Denied(denial)) => Ok(Err(denial)),
            Err(Self::Failed(error)) => Err(error),
        }
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<sqlx::Error> for Refusal {
    #[track_caller]
    fn from(error: sqlx::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// What the caller tried to do, for the audit event of a denial. A denial of a worker is always recorded against the
/// run that it has claimed.
#[derive(Clone, Copy)]
pub enum Tried<'a> {
    ByMember(&'a Caller, Action, Resource),
    ByClaim(&'a Claimant),
}

impl<'a> Tried<'a> {
    pub fn by(principal: &'a Principal, action: Action, resource: Resource) -> Self {
        match principal {
            Principal::Member(caller) => Self::ByMember(caller, action, resource),
            Principal::Claim(claimant) => Self::ByClaim(claimant),
        }
    }

    /// Awaits `decision`. If that is a denial, audits it in a new transaction, after `decision` has dropped its own.
    pub async fn decide<T>(self, tenants: &Directory, decision: impl Future<Output = Verdict<T>>) -> Result<T> {
        match decision.await {
            Ok(allowed) => Ok(allowed),
            Err(Refusal::Failed(error)) => Err(error),
            Err(Refusal::Denied(denial)) => Err(self.record(tenants).await.err().unwrap_or_else(|| denial.error())),
        }
    }

    /// Audits a denial, and returns its error.
    pub async fn deny<T>(self, tenants: &Directory, denial: Denial) -> Result<T> {
        self.decide(tenants, async { Err(denial.into()) }).await
    }

    async fn record(self, tenants: &Directory) -> Result<()> {
        let (Self::ByMember(Caller { tenant, .. }, ..) | Self::ByClaim(Claimant { tenant, .. })) = self;
        let mut tx = tenants.begin(tenant).await?;
        let (actor, action, resource) = match self {
            Self::ByMember(caller, action, resource) => {
                (Actor::Member(model::member::ensure(&mut tx, &caller.subject).await?), action, resource)
            }
            Self::ByClaim(claimant) => {
                let digest = claimant.token.digest();
                let run = sql::query_scalar!(
                    "SELECT run_id FROM journal.claims WHERE tenant_id = $1 AND token_digest = $2",
                    tx.tenant(),
                    &digest[..],
                );
                let resource = run.fetch_optional(&mut *tx).await?.map(|id| Resource::Run(RunId(id)));
                (Actor::Worker(claimant.workload), Action::RunAct, resource.unwrap_or(Resource::Tenant))
            }
        };
        Event::new(&tx, actor, action, resource).denied().record(&mut tx).await?;
        tx.commit().await
    }
}

impl Denial {
    pub fn error(self) -> Error {
        let (reason, message) = match self {
            Self::Suspended => {
                (Reason::MemberSuspended, "this member is suspended; an administrator can reinstate them")
            }
            Self::NotAdministrator => {
                (Reason::AdministratorRequired, "only an administrator of the tenant may do this")
            }
            Self::NotParticipant => (
                Reason::ConversationNotFound,
                "this member has no such conversation; check the id, or ask its owner to share it",
            ),
            Self::RoleTooLow { needed } => {
                let message = format!("only {needed} of the conversation may do this; ask its owner");
                return Error::new(Reason::ParticipantRoleTooLow, message);
            }
            Self::NotTheAuthor => {
                (Reason::NotTheAuthor, "only an entry's author, or the conversation's owner, may retract it")
            }
            Self::NoSuchRun => (Reason::RunNotFound, "the caller has no such run; check the id"),
            Self::NoSuchTask => (Reason::TaskNotFound, "this member has no such task; check the id"),
            Self::ClaimInvalid => (
                Reason::ClaimInvalid,
                "this workload was given no such token in this tenant; show it with the certificate that claimed the run",
            ),
            Self::ClaimLost => (
                Reason::ClaimLost,
                "this claim is over, since its lease lapsed, its deadline passed or its run ended; stop working on the run",
            ),
            Self::NotGranted => {
                (Reason::NotGranted, "the run's grant does not allow this; start a run whose grant does")
            }
            Self::OtherRevision => (
                Reason::RevisionNotGranted,
                "the resource is allowed only at another revision or digest; have it allowed as it is now",
            ),
            Self::General(bar) => return Error::new(Reason::ProfileForbids, bar.message()),
            Self::OperationWithheld => (
                Reason::OperationWithheld,
                "this operation is approved as a public web search, so only a General room may use it",
            ),
            Self::NotUsageViewer => (
                Reason::UsageViewerRequired,
                "only an administrator who is also a usage viewer may see usage; an administrator can give that role",
            ),
            Self::NoSuchItem => (
                Reason::ItemNotFound,
                "this member has no such item or version; check the id, or ask its owner to share it",
            ),
            Self::NoSuchLink => {
                (Reason::LinkNotFound, "there is no such link, or it has been revoked; ask for a new one")
            }
            Self::NoSuchProject => (
                Reason::ProjectNotFound,
                "this member is in no such project; check the id, or ask its owner to add them",
            ),
            Self::RoomOutsideProject => return Error::room_outside_project(),
            Self::RoomLacksAccess => (
                Reason::RoomLacksAccess,
                "the answer would reach someone who may not read this; share it with them, or let the run read it with `disclose`",
            ),
            Self::NotTheOwner => (Reason::NotTheOwner, "only its owner may change or share this; ask them"),
            Self::DeletionForbidden => {
                (Reason::DeletionForbidden, "the tenant's retention policy forbids members to delete conversations")
            }
            Self::NotMountable => (
                Reason::NotMountable,
                "a run mounts only what is attached in its own private conversation, and documents that its searches \
                 returned; check the id and the digest",
            ),
        };
        Error::new(reason, message)
    }
}

impl Bar {
    fn message(self) -> String {
        let barred = match self {
            Self::Use(ResourceKind::Conversation) => "read, search or write another conversation",
            Self::Use(ResourceKind::Workspace) => "have a workspace",
            Self::Use(ResourceKind::Document | ResourceKind::Artifact) => "use or attach documents or artifacts",
            Self::Use(ResourceKind::Prompt | ResourceKind::Collection | ResourceKind::Library) => "use the Library",
            Self::Use(ResourceKind::Memories) => "use memories, rules or a project's log",
            Self::Use(ResourceKind::Agent) => "hand work to another agent",
            Self::Use(_) => "use any tool but an approved public search, which it reads with no member's credential",
            Self::Instructions => "hold a system message, since that may carry saved instructions",
            Self::Task => "run tasks",
            Self::WriteFromOutside => "be written to by another room's turn, or by a task",
        };
        format!("a General room cannot {barred}; use a conversation with the standard profile")
    }
}
