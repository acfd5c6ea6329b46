//! Hints that follow an error. A service does not know this command's flags, so the hint says which command or flag to
//! use.

use custody_client::ErrorReason;

use crate::target;

pub fn hint(error: &custody_client::Error) -> Option<&'static str> {
    const NO_ANSWER: &str = "for a local fleet, `custody up` starts whatever is stopped; for any other, check the \
                             CUSTODY_* variables";
    match error.reason() {
        Some(ErrorReason::TenantNotFound) => Some("`custody tenant list` shows the tenants, and --tenant chooses one"),
        Some(ErrorReason::ConversationNotFound) => {
            Some("`custody chat list` shows a member's chats, and --as chooses the member")
        }
        Some(ErrorReason::ParticipantRoleTooLow) => Some(
            "`custody chat participants` shows the roles, and the owner changes one with `custody chat share --role`",
        ),
        Some(ErrorReason::EarlierEntryMissing) => Some("`custody chat read` shows each entry's sequence"),
        Some(ErrorReason::SnapshotNotFound) => Some("`custody snapshot list` shows a member's snapshots in a chat"),
        Some(ErrorReason::PathNotFound | ErrorReason::NotAFile) => Some("`custody snapshot files` shows the paths"),
        Some(ErrorReason::ParentStale) => Some("`--parent latest` saves these files as the latest all the same"),
        Some(ErrorReason::SnapshotDamaged) => Some("`custody snapshot verify` names the files"),
        Some(ErrorReason::TaskNotFound) => {
            Some("`custody task list` shows a member's tasks, and --as chooses the member")
        }
        Some(ErrorReason::RunNotFound | ErrorReason::RunActive) => Some("`custody run list` shows a member's runs"),
        Some(ErrorReason::NotGranted) => Some("--allow adds to the grant of a new turn or task"),
        Some(ErrorReason::RoleNotAdmitted | ErrorReason::ClaimLost | ErrorReason::ClaimInvalid)
            if target::has_claim() =>
        {
            Some("CUSTODY_CLAIM is set, so this ran as a worker; unset it to act as a member")
        }
        Some(ErrorReason::EgressRefused) => {
            Some("for a local fleet, `custody up --allow ORIGIN` opens one to the broker")
        }
        Some(ErrorReason::OutcomeUnknown) => {
            Some("`custody receipt settle ID done`, or `not_done`, records what you find")
        }
        Some(ErrorReason::ArgumentsInvalid) => Some("`custody source tool` shows the schema"),
        Some(ErrorReason::SourceNotFound) => Some("`custody source list` shows the sources"),
        Some(ErrorReason::CredentialNotFound) => Some("`custody credential list` shows a member's credentials"),
        Some(ErrorReason::ApplicationNotFound) => Some("`custody application list` shows the applications"),
        Some(ErrorReason::ItemNotFound) => {
            Some("`custody doc list` and its like show a member's items, and --as chooses the member")
        }
        Some(ErrorReason::ProjectNotFound) => Some("`custody project list` shows a member's projects"),
        Some(ErrorReason::ConversationHasProject) => {
            Some("`custody chat list --json` shows which, and `custody project unpoint` ends it")
        }
        Some(ErrorReason::UsageViewerRequired) => Some("`custody member allow-usage MEMBER` gives it"),
        Some(ErrorReason::SecondAdministratorRequired) => {
            Some("--as names another administrator, and --operator the operator")
        }
        Some(ErrorReason::OnHold | ErrorReason::HoldNotFound) => Some("`custody hold list` shows the holds"),
        Some(ErrorReason::AdministratorRequired) => Some("name an administrator with --as"),
        Some(ErrorReason::PeerUnavailable | ErrorReason::StoreUnavailable) => Some(NO_ANSWER),
        Some(_) => None,
        None => std::error::Error::source(error.status()).map(|_| NO_ANSWER),
    }
}
