//! Checks whether GCS or Azure still keeps an object that was removed. The client library has no call for that, so this
//! sends its own request with the library's credentials.

use anyhow::{Context, Result, ensure};
use custody_runtime::Files;
use http::{Request, StatusCode, header::AUTHORIZATION};
use object_store::{
    azure::{AzureAuthorizer, AzureConfigKey},
    client::{HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector},
    gcp::GoogleConfigKey,
};
use url::Url;

use crate::{Path, Settings};

impl Settings {
    /// Returns whether the bucket lists a soft-deleted object under `key`. Only GCS and Azure have soft deletion.
    pub async fn keeps_removed(&self, key: &Path) -> Result<bool> {
        let files = &mut Files::default();
        let bucket = self.url().host_str().unwrap_or_default();
        let prefix = Path::from_iter(self.prefix()?.parts().chain(key.parts())).to_string();
        let (request, sign) = match self.url().scheme() {
            "gs" => {
                let builder = self.google(files)?;
                let base = builder
                    .get_config_value(&GoogleConfigKey::BaseUrl)
                    .unwrap_or("https://storage.googleapis.com".into());
                let query = [("softDeleted", "true"), ("maxResults", "1"), ("prefix", &prefix)];
                let mut request = get(&format!("{}/storage/v1/b/{bucket}/o", base.trim_end_matches('/')), &query)?;
                let token = builder.build()?.credentials().get_credential().await?;
                request.headers_mut().insert(AUTHORIZATION, format!("Bearer {}", token.bearer).parse()?);
                (request, "\"softDeleteTime\"")
            }
            "az" => {
                let builder = self.azure(files)?;
                let account =
                    builder.get_config_value(&AzureConfigKey::AccountName).context("no storage account is named")?;
                let base = builder.get_config_value(&AzureConfigKey::Endpoint);
                let base = base.unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
                let query = [
                    ("restype", "container"),
                    ("comp", "list"),
                    ("include", "deleted"),
                    ("maxresults", "1"),
                    ("prefix", &prefix),
                ];
                let mut request = get(&format!("{}/{bucket}", base.trim_end_matches('/')), &query)?;
                let credential = builder.build()?.credentials().get_credential().await?;
                AzureAuthorizer::new(&credential, &account).try_authorize(&mut request)?;
                (request, "<Deleted>true</Deleted>")
            }
            _ => return Ok(false),
        };
        // Drop the error, which would contain the URL, and with it any shared access signature.
        let response = ReqwestConnector::default().connect(&self.client(files)?)?.execute(request).await;
        let response = response.ok().context("the bucket did not answer a list of removed objects")?;
        // GCS refuses the list in a bucket that has no soft deletion.
        if self.url().scheme() == "gs" && response.status() == StatusCode::BAD_REQUEST {
            return Ok(false);
        }
        ensure!(
            response.status().is_success(),
            "the bucket answered a list of removed objects with {}",
            response.status()
        );
        Ok(String::from_utf8_lossy(&response.into_body().bytes().await?).contains(sign))
    }
}

fn get(address: &str, query: &[(&str, &str)]) -> Result<HttpRequest> {
    Ok(Request::get(Url::parse_with_params(address, query)?.as_str()).body(HttpRequestBody::empty())?)
}
