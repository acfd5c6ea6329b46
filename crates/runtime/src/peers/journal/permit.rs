//! Permits, and the checks that a write passes before it commits.

use std::{marker::PhantomData, ops::Deref, sync::Arc};

use custody_proto::fleet::v1::{self as fleet, Permission};
use uuid::Uuid;

use super::{Journal, NAME, Reading, SecondCheck, StoredText, Writable, Writing};
use crate::{
    Result,
    call::caller::Principal,
    input::ids::{self, MemberId, TenantId},
    lifecycle,
    peers::{
        fence::Fence,
        peer::{answer, relayed},
    },
    record::{
        audit::{Action, Actor, Event, Resource},
        origins,
    },
    store::Tx,
};

/// The mode of a permit that cannot commit.
#[derive(Clone)]
pub enum Read {}

/// The mode of a permit that can also begin a write.
#[derive(Clone)]
pub enum Write {}

/// The mode of a permit for a write that not every writer may make, such as deleting snapshots or changing settings.
#[derive(Clone)]
pub enum Manage {}

/// The modes that can begin a write.
pub trait Writes {}

impl Writes for Write {}
impl Writes for Manage {}

/// Evidence that, a moment ago, the journal let a caller use the resource `R` in the mode `M`.
#[derive(Clone)]
pub struct Permit<R, M> {
    allowed: Arc<Allowed>,
    resource: R,
    mode: PhantomData<M>,
}

/// The part of a permit that is the same for every resource and mode. Code that only reads can take this.
pub struct Allowed {
    pub principal: Principal,
    pub tenant: TenantId,
    /// The member who calls, or whom the claim acts for.
    pub member: MemberId,
    /// The claim's run. It is `None` if the member calls.
    pub run: Option<Uuid>,
    fence: Option<Fence>,
    question: Question,
    journal: Journal,
}

/// The request that the journal said yes to. It is kept so that it can be sent again.
pub(super) enum Question {
    Access(fleet::CheckAccessRequest),
    Use(fleet::CheckUseRequest),
    Memories(fleet::CheckMemoryAccessRequest),
}

impl Question {
    /// Whether a claim's fence is recorded as soon as the journal answers, even for a read. A later claim acts on the
    /// workspace, the memories and the receipts that it reads, so an earlier claim must not change them afterwards. An outside
    /// call records the fence only when it writes, which spares each call through a binding a transaction.
    fn notes_fence_at_once(&self) -> bool {
        match self {
            Self::Access(asked) => asked.permission() != Permission::ReadConversation,
            Self::Memories(_) => true,
            Self::Use(_) => false,
        }
    }
}

/// The fields that each of the journal's answers has.
pub(super) struct Answer<'a> {
    pub tenant_id: &'a str,
    pub member_id: &'a str,
    pub run_id: &'a str,
    pub fence: Option<fleet::Fence>,
}

impl Allowed {
    /// Where a read must fence out earlier claims, this also records the claim's fence.
    pub(super) async fn new(
        journal: &Journal,
        principal: &Principal,
        question: Question,
        answer: Answer<'_>,
    ) -> Result<Self> {
        let allowed = Self {
            principal: principal.clone(),
            tenant: TenantId::parse("tenant_id", answer.tenant_id)?,
            member: MemberId::parse("member_id", answer.member_id)?,
            run: ids::parse_optional("run_id", answer.run_id)?,
            fence: answer.fence.map(Fence::parse).transpose()?,
            question,
            journal: journal.clone(),
        };
        if let Some(fence) = allowed.fence.filter(|_| allowed.question.notes_fence_at_once()) {
            let mut tx = allowed.transaction().await?;
            fence.note(&mut tx).await?;
            tx.commit().await?;
        }
        Ok(allowed)
    }

    async fn transaction(&self) -> Result<Tx> {
        self.journal.db.begin(self.tenant).await
    }

    /// Begins a transaction in the caller's tenant that cannot commit.
    pub async fn read(&self) -> Result<Reading> {
        self.transaction().await.map(Reading::new)
    }

    /// Asks the journal the same question again, and fails if the answer is now no. A stream does this as it goes on.
    pub async fn confirm(&self) -> Result<()> {
        let mut access = self.journal.access();
        match &self.question {
            Question::Access(request) => answer(NAME, access.check_access(request.clone()).await).map(drop),
            Question::Use(request) => answer(NAME, access.check_use(request.clone()).await).map(drop),
            Question::Memories(request) => relayed(NAME, access.check_memory_access(request.clone()).await).map(drop),
        }
    }

    /// Fails if the caller is a claim, and a later claim of its lane has been to this service. Every write does this.
    pub async fn check_fence(&self, tx: &mut Tx) -> Result<()> {
        let Some(fence) = self.fence else { return Ok(()) };
        if !self.question.notes_fence_at_once() {
            fence.note(tx).await?;
        }
        fence.check(tx).await
    }

    /// Makes an audit event whose actor is the member, or the worker that holds the claim.
    pub fn event(&self, tx: &Tx, action: Action, resource: Resource) -> Event {
        let actor = match &self.principal {
            Principal::Member(_) => Actor::Member(self.member),
            Principal::Claim(claimant) => Actor::Worker(claimant.workload),
        };
        Event::new(tx, actor, action, resource)
    }

    /// Records in the trail that this service refused the caller something that the journal had allowed.
    pub async fn record_denial(&self, action: Action, resource: Resource) -> Result<()> {
        let mut tx = self.transaction().await?;
        self.event(&tx, action, resource).denied().record(&mut tx).await?;
        tx.commit().await
    }
}

impl<R, M> Permit<R, M> {
    pub(super) fn new(allowed: Allowed, resource: R) -> Self {
        Self { allowed: Arc::new(allowed), resource, mode: PhantomData }
    }

    pub fn resource(&self) -> &R {
        &self.resource
    }
}

impl<R: Writable, M: Writes> Permit<R, M> {
    /// Begins the caller's write. The journal's answer can go stale before the write commits, so three checks follow it:
    ///
    /// - The journal is asked again, at the moment that [`SecondCheck`] gives for the resource.
    /// - Neither the tenant, the member nor the resource's parent has a tombstone. An erasure waits for the transaction.
    /// - No later claim has been to this service. One that comes now waits for the transaction.
    ///
    /// The locks of the last two come before any lock that the service takes, so they add no deadlock.
    pub async fn begin(&self) -> Result<Writing> {
        if R::SECOND_CHECK == SecondCheck::BeforeTransaction {
            self.confirm().await?;
        }
        let mut tx = self.transaction().await?;
        if R::HAS_ORIGINS {
            origins::lock_for_deriving(&mut tx).await?;
        }
        let needed = Vec::from_iter([self.member.into()].into_iter().chain(self.resource.parent()));
        lifecycle::refuse_if_erased(&mut tx, &needed).await?;
        self.check_fence(&mut tx).await?;
        Ok(Writing::new(tx, self.allowed.clone(), R::SECOND_CHECK))
    }
}

impl Permit<StoredText, Write> {
    /// Returns the permit to change stored text, if that is what the journal was asked for.
    pub fn to_apply(&self) -> Option<Permit<StoredText, Manage>> {
        let Question::Access(asked) = &self.allowed.question else { return None };
        let resource = StoredText { redaction_revision: self.resource.redaction_revision };
        (asked.permission() == Permission::ApplyRedaction).then(|| Permit {
            allowed: self.allowed.clone(),
            resource,
            mode: PhantomData,
        })
    }
}

impl<R, M> Deref for Permit<R, M> {
    type Target = Allowed;

    fn deref(&self) -> &Allowed {
        &self.allowed
    }
}
