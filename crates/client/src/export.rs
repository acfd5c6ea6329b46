//! A member's own data.

use custody_proto::common::v1::{
    ExportOwnDataRequest, ExportOwnDataResponse, export_service_client::ExportServiceClient,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use crate::{Error, Items, Member};

impl Member {
    /// Returns each service's name, with a stream of its part of the caller's export. A part is requested when it is
    /// first read, and is not retried.
    pub fn export_own_data(&self) -> Vec<(&'static str, Items<ExportOwnDataResponse>)> {
        let part = |(service, channel)| {
            let mut stub = ExportServiceClient::new(self.on(channel));
            let pieces =
                async move { stub.export_own_data(ExportOwnDataRequest {}).await.map(tonic::Response::into_inner) };
            (service, pieces.try_flatten_stream().map_err(Error::from).boxed())
        };
        self.client.channels().map(part).into()
    }
}
