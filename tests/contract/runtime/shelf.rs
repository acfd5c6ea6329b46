//! Something in each of the Library's tables, and a case for each RPC about them.

use custody_proto::fleet::v1 as fleet;
use custody_proto::sandbox_snapshot::v1::MountRequest;
use custody_tests::{library::*, run::Kind, *};
use futures::TryStreamExt;

use super::cases::{Ask, Case, EITHER, Expect::*, GATEWAY, RETRIEVAL, WORDS, case};

#[derive(Clone, Default)]
pub struct Shelf {
    pub document: pb::Item,
    pub artifact: pb::Item,
    pub collection: String,
    pub project: String,
    pub link: pb::Link,
    /// The id of the document's version, which only the fleet's own services see.
    pub version_id: String,
}

impl Shelf {
    pub async fn fill(owner: &Member, chat: &str) -> Result<Self> {
        let document = owner.document("plan.txt", WORDS).await?;
        let artifact = owner.artifact("chart", WORDS).await?;
        let collection = owner.create_item(Kind::Collection, "all", "").await?.id;
        let project = owner.create_project("Launch").await?.id;
        owner.attach(chat, &document).await?;
        owner.share_item(&artifact.id, member("guest")).await?;
        owner.add_pointer(&project, Pointee::ItemId(document.id.clone())).await?;
        owner.set_preference("plan", Some(chat)).await?;
        owner.report_compression(2, 1).await?;
        let link = owner.publish_link(&artifact.id, 0).await?;
        Ok(Self { document, artifact, collection, project, link, version_id: String::new() })
    }

    pub async fn state(&self, owner: &Member) -> Result<String> {
        let (items, projects): (Vec<_>, Vec<_>) =
            (owner.list_items(None, None).try_collect().await?, owner.list_projects().try_collect().await?);
        let (shares, links): (Vec<_>, Vec<_>) = (
            owner.list_shares(&self.artifact.id).try_collect().await?,
            owner.list_links(&self.artifact.id).try_collect().await?,
        );
        let members: Vec<_> = owner.list_project_members(&self.project).try_collect().await?;
        let (pointers, collected): (Vec<_>, _) = (
            owner.list_pointers(&self.project).try_collect().await?,
            owner.titles(Some(Within::CollectionId(self.collection.clone()))).await?,
        );
        let (preferences, days): (Vec<_>, Vec<_>) =
            (owner.list_preferences().try_collect().await?, owner.list_compression_days().try_collect().await?);
        Ok(format!("{:?}", (items, projects, shares, links, members, pointers, collected, preferences, days)))
    }
}

#[rustfmt::skip]
pub fn cases(ask: &Ask) -> Vec<Case> {
    let Shelf { document, artifact, collection, project, link, version_id } = ask.shelf.clone();
let item_id = || artifact.id.clone();
let project_id = || project.clone();
let chat = || ask.chat.clone();
let request_id = String::new;
    let [no_item, no_project, no_chat] = [Reason::ItemNotFound, Reason::ProjectNotFound, Reason::ConversationNotFound].map(|reason| move || [(); 2].map(|()| Refused(reason)));
    let lacks = |text: &str| [(); 2].map(|()| Lacks(text.into()));
let selector = || Some(ItemSelector::version(&document.id, 1));
let guest = || Some(pb::Grantee { who: Some(member("guest")) });
    let next_version = pb::UploadHeader { item_id: item_id(), ..header(Kind::Artifact, "") };
let files = || vec![choice(&document)];
let claimed = || [NeedsClaim, NeedsClaim];
    let today = chrono::Utc::now().date_naive().to_string();
    vec![
        case("CreateItem", GATEWAY, pb::CreateItemRequest { kind: Kind::Prompt.into(), title: "a".into(), ..Default::default() }, lacks(&ask.owner_id)),
        case("UpdateItem", GATEWAY, pb::UpdateItemRequest { item_id: item_id(), title: Some("Taken".into()), ..Default::default() }, no_item()),
        case("UploadItem", EITHER, pb::UploadItemRequest { header: Some(next_version), data: vec![1], last: true }, no_item()),
        case("GetItem", EITHER, pb::GetItemRequest { item: selector() }, no_item()),
        case("DownloadItem", EITHER, pb::DownloadItemRequest { item: selector() }, no_item()),
        case("ListItems", GATEWAY, pb::ListItemsRequest::default(), lacks(&artifact.id)),
        case("ListVersions", GATEWAY, pb::ListVersionsRequest { item_id: item_id(), ..Default::default() }, no_item()),
        case("UpdateCollection", GATEWAY, pb::UpdateCollectionRequest { collection_id: collection, add_ids: vec![item_id()], ..Default::default() }, no_item()),
        case("DeleteItem", GATEWAY, pb::DeleteItemRequest { request_id: request_id(), item_id: item_id() }, no_item()),
        case("ShareItem", GATEWAY, pb::ShareItemRequest { with_earlier_versions: false, request_id: request_id(), item_id: item_id(), grantee: Some(pb::Grantee { who: Some(member("newcomer")) }) }, no_item()),
        case("UnshareItem", GATEWAY, pb::UnshareItemRequest { request_id: request_id(), item_id: item_id(), grantee: guest() }, no_item()),
        case("ListShares", GATEWAY, pb::ListSharesRequest { item_id: item_id(), ..Default::default() }, no_item()),
        case("PublishLink", GATEWAY, pb::PublishLinkRequest { item_id: item_id(), ..Default::default() }, no_item()),
        case("RevokeLink", GATEWAY, pb::RevokeLinkRequest { request_id: request_id(), item_id: item_id(), link_id: link.id }, no_item()),
        case("ListLinks", GATEWAY, pb::ListLinksRequest { item_id: item_id(), ..Default::default() }, no_item()),

        case("CreateProject", GATEWAY, pb::CreateProjectRequest { request_id: request_id(), name: "a".into() }, lacks(&ask.owner_id)),
        case("GetProject", GATEWAY, pb::GetProjectRequest { project_id: project_id() }, no_project()),
        case("ListProjects", GATEWAY, pb::ListProjectsRequest::default(), lacks(&project)),
        case("RenameProject", GATEWAY, pb::RenameProjectRequest { request_id: request_id(), project_id: project_id(), name: "Taken".into() }, no_project()),
        case("SetProjectRoots", GATEWAY, pb::SetProjectRootsRequest { request_id: request_id(), project_id: project_id(), roots: vec!["/srv".into()] }, no_project()),
        case("GetKeptKinds", GATEWAY, pb::GetKeptKindsRequest { project_id: project_id() }, no_project()),
        case("SetKeptKinds", GATEWAY, pb::SetKeptKindsRequest { request_id: request_id(), project_id: project_id(), kinds: Vec::new() }, no_project()),
        case("DeleteProject", GATEWAY, pb::DeleteProjectRequest { request_id: request_id(), project_id: project_id() }, no_project()),
        case("AddProjectMember", GATEWAY, pb::AddProjectMemberRequest { request_id: request_id(), project_id: project_id(), subject: "stranger".into() }, no_project()),
        case("RemoveProjectMember", GATEWAY, pb::RemoveProjectMemberRequest { request_id: request_id(), project_id: project_id(), subject: "guest".into() }, no_project()),
        case("ListProjectMembers", GATEWAY, pb::ListProjectMembersRequest { project_id: project_id(), ..Default::default() }, no_project()),
        case("AddPointer", GATEWAY, pb::AddPointerRequest { request_id: request_id(), project_id: project_id(), target: Some(Pointee::ConversationId(chat())) }, no_project()),
        case("RemovePointer", GATEWAY, pb::RemovePointerRequest { request_id: request_id(), project_id: project_id(), resource_id: document.id.clone() }, no_project()),
        case("ListPointers", GATEWAY, pb::ListPointersRequest { project_id: project_id(), ..Default::default() }, no_project()),

        case("SetPresence", GATEWAY, pb::SetPresenceRequest { conversation_id: chat(), presence: None }, no_chat()),
        case("ListPresence", GATEWAY, pb::ListPresenceRequest { conversation_id: chat(), ..Default::default() }, no_chat()),
        case("SetPreference", GATEWAY, pb::SetPreferenceRequest { request_id: request_id(), key: "plan".into(), value: None }, [Harmless, Harmless]),
        case("ListPreferences", GATEWAY, pb::ListPreferencesRequest::default(), lacks(&ask.chat)),
        case("ReportCompression", GATEWAY, pb::ReportCompressionRequest::default(), [Harmless, Harmless]),
        case("ListCompressionDays", GATEWAY, pb::ListCompressionDaysRequest::default(), lacks("\u{18}\u{2}")),
        case("ListUsage", GATEWAY, pb::ListUsageRequest { first_day: today.clone(), last_day: today, ..Default::default() }, [Refused(Reason::UsageViewerRequired), Refused(Reason::AdministratorRequired)]),

        case("Mount", EITHER, MountRequest { conversation_id: chat(), files: files() }, claimed()),
        case("OpenMounts", &["sandbox-snapshot"], fleet::OpenMountsRequest { principal: ask.forwarded_claim(), conversation_id: chat(), files: files() }, [Refused(Reason::ClaimInvalid), NotApplicable("it takes a claim")]),
        case("RecordHits", RETRIEVAL, fleet::RecordHitsRequest { principal: ask.forwarded_claim(), version_ids: vec![version_id.clone()] }, [Refused(Reason::ClaimInvalid), NotApplicable("it takes a claim")]),
        case("ReadDocumentSource", RETRIEVAL, fleet::ReadDocumentSourceRequest { tenant_id: ask.tenant_id.clone(), version_id: version_id.clone(), without_data: false }, [Lacks(document.id.clone()), NotApplicable("indexing is for no member")]),
        case("ReportDocumentIndex", RETRIEVAL, fleet::ReportDocumentIndexRequest { tenant_id: ask.tenant_id.clone(), version_id, failure: 1, unread: None }, [Harmless, NotApplicable("indexing is for no member")]),
    ]
}
