use custody_proto::sandbox_snapshot::v1::{
    self as pb, snapshot_service_server::SnapshotService, transfer_service_server::TransferService,
};
use custody_runtime::{Error, Reply, Result, call::caller::Principal};
use tonic::{Request, Response, Streaming};

use crate::{Snapshots, read, save, snapshot, stream::Responses, workspace::retention};

pub fn compression(number: i32) -> Result<pb::Compression> {
    number.try_into().map_err(|_| Error::invalid("compression", "must be gzip, zstd, or unspecified for none"))
}

#[tonic::async_trait]
impl TransferService for Snapshots {
    type SaveStream = Responses<pb::SaveResponse>;
    type RestoreStream = Responses<pb::RestoreResponse>;

    async fn save(&self, request: Request<Streaming<pb::SaveRequest>>) -> Reply<Self::SaveStream> {
        Ok(save::chunked::save(self, Principal::of(&request)?, request.into_inner()).await?)
    }

    async fn restore(&self, request: Request<pb::RestoreRequest>) -> Reply<Self::RestoreStream> {
        Ok(read::restore::restore(self, Principal::of(&request)?, request.into_inner()).await?)
    }
}

#[tonic::async_trait]
impl SnapshotService for Snapshots {
    type ExportArchiveStream = Responses<pb::ExportArchiveResponse>;
    type ReadFileStream = Responses<pb::ReadFileResponse>;
    type VerifySnapshotStream = Responses<pb::VerifySnapshotResponse>;

    async fn import_archive(
        &self,
        request: Request<Streaming<pb::ImportArchiveRequest>>,
    ) -> Reply<pb::ImportArchiveResponse> {
        Ok(Response::new(save::archive::import(self, Principal::of(&request)?, request.into_inner()).await?))
    }

    async fn export_archive(&self, request: Request<pb::ExportArchiveRequest>) -> Reply<Self::ExportArchiveStream> {
        Ok(read::export::export(self, Principal::of(&request)?, request.into_inner()).await?)
    }

    async fn copy_snapshot(&self, request: Request<pb::CopySnapshotRequest>) -> Reply<pb::CopySnapshotResponse> {
        let snapshot = save::archive::copy(self, Principal::of(&request)?, request.into_inner()).await?;
        Ok(Response::new(pb::CopySnapshotResponse { snapshot }))
    }

    async fn get_snapshot(&self, request: Request<pb::GetSnapshotRequest>) -> Reply<pb::GetSnapshotResponse> {
        let (_, found) = snapshot::select(self, Principal::of(&request)?, request.into_inner().snapshot).await?;
        Ok(Response::new(pb::GetSnapshotResponse { snapshot: Some(found.described) }))
    }

    async fn list_snapshots(&self, request: Request<pb::ListSnapshotsRequest>) -> Reply<pb::ListSnapshotsResponse> {
        let permit =
            self.journal.to_read_workspace(&Principal::of(&request)?, &request.get_ref().conversation_id).await?;
        Ok(Response::new(snapshot::list(self, &permit, request.get_ref()).await?))
    }

    async fn list_files(&self, request: Request<pb::ListFilesRequest>) -> Reply<pb::ListFilesResponse> {
        Ok(Response::new(read::browse::list(self, Principal::of(&request)?, request.into_inner()).await?))
    }

    async fn compare_snapshots(
        &self,
        request: Request<pb::CompareSnapshotsRequest>,
    ) -> Reply<pb::CompareSnapshotsResponse> {
        Ok(Response::new(read::browse::compare(self, Principal::of(&request)?, request.into_inner()).await?))
    }

    async fn read_file(&self, request: Request<pb::ReadFileRequest>) -> Reply<Self::ReadFileStream> {
        Ok(read::file::read(self, Principal::of(&request)?, request.into_inner()).await?)
    }

    async fn verify_snapshot(&self, request: Request<pb::VerifySnapshotRequest>) -> Reply<Self::VerifySnapshotStream> {
        Ok(read::verify::verify(self, Principal::of(&request)?, request.into_inner()).await?)
    }

    async fn delete_snapshots(
        &self,
        request: Request<pb::DeleteSnapshotsRequest>,
    ) -> Reply<pb::DeleteSnapshotsResponse> {
        let permit =
            self.journal.to_manage_workspace(&Principal::of(&request)?, &request.get_ref().conversation_id).await?;
        let deleted_count = snapshot::delete::delete(self, &permit, request.get_ref()).await?;
        Ok(Response::new(pb::DeleteSnapshotsResponse { deleted_count }))
    }

    async fn get_workspace(&self, request: Request<pb::GetWorkspaceRequest>) -> Reply<pb::GetWorkspaceResponse> {
        let permit =
            self.journal.to_read_workspace(&Principal::of(&request)?, &request.get_ref().conversation_id).await?;
        Ok(Response::new(pb::GetWorkspaceResponse { workspace: Some(retention::describe(self, &permit).await?) }))
    }

    async fn update_workspace(
        &self,
        request: Request<pb::UpdateWorkspaceRequest>,
    ) -> Reply<pb::UpdateWorkspaceResponse> {
        let permit =
            self.journal.to_manage_workspace(&Principal::of(&request)?, &request.get_ref().conversation_id).await?;
        retention::update(self, &permit, request.get_ref()).await?;
        Ok(Response::new(pb::UpdateWorkspaceResponse { workspace: Some(retention::describe(self, &permit).await?) }))
    }
}
