//! Who may change an agent rule. `log::read` decides who may read them.

use custody_runtime::{
    Result,
    call::caller::Caller,
    input::ids::{self, MemberId},
    record::audit::{Action, Resource},
};

use super::{
    Denial, Permit, Tried, Write,
    conversation::{self, Owner},
    member,
    project::{self, InProject},
};
use crate::model::{self, agent_rule::Scope, directory::Directory};

/// Evidence that the member may change one agent rule of the tenant, a project or a conversation (the rule's scope). No
/// other change to that scope's agent rules runs meanwhile.
pub struct RuleScope {
    pub member: MemberId,
    pub scope: Scope,
    /// The root folders of the project that the rule is stored in. Redaction makes paths under them relative.
    pub roots: Vec<String>,
    /// The personal kinds that are kept in the rule, if its scope is a project.
    pub kept_kinds: Vec<String>,
}

/// Allows a change to the agent rule `name`.
///
/// A rule can be marked as fixed, which stops narrower scopes from overriding it. `fixes` is true if the rule will have
/// that mark after the change. In a project, only the owner may set or change a fixed rule.
pub async fn write(
    tenants: &Directory,
    caller: &Caller,
    (scope, name): (Scope, &str),
    fixes: bool,
    action: Action,
) -> Result<Permit<RuleScope, Write>> {
    let permit = |tx, member: MemberId, roots, kept_kinds| {
        Permit::new(tx, member, RuleScope { member, scope, roots, kept_kinds })
    };
    match scope {
        Scope::Tenant => {
            let (mut tx, administrator) = member::write_as_administrator(tenants, caller, action).await?.open();
            tx.lock(ids::hashed(&[b"agent rules", tx.tenant().0.as_bytes()])).await?;
            Ok(permit(tx, administrator.member, Vec::new(), Vec::new()))
        }
        Scope::Conversation(id) => {
            let (mut tx, seat) = conversation::write::<Owner>(tenants, caller, id, action).await?.open();
            let roots = model::project::roots_of_conversation(&mut tx, id).await?;
            Ok(permit(tx, seat.member, roots, Vec::new()))
        }
        Scope::Project(id) => {
            let decision = async {
                let (mut tx, InProject { member, project }) = project::write(tenants, caller, id, action).await?.open();
                if (fixes || scope.has_fixed(&mut tx, name).await?) && project.owner_id != member.0 {
                    return Err(Denial::NotTheOwner.into());
                }
                Ok(permit(tx, member, project.roots, project.kept_kinds))
            };
            Tried::ByMember(caller, action, Resource::Project(id)).decide(tenants, decision).await
        }
    }
}
