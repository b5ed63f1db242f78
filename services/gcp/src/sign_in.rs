//! Application default credentials, loaded at first use. Commands that only read the configuration need none, and
//! Google's clients would otherwise ask the metadata server as they are built.

use google_cloud_auth::{
    credentials::{Builder, CacheableResource, Credentials, CredentialsProvider},
    errors::CredentialsError,
};
use http::{Extensions, HeaderMap};
use tokio::sync::Mutex;

use crate::fault::in_full;

#[derive(Debug, Default)]
pub(crate) struct OnFirstUse(Mutex<Option<Credentials>>);

impl CredentialsProvider for OnFirstUse {
    async fn headers(&self, extensions: Extensions) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let credentials = match &mut *self.0.lock().await {
            Some(loaded) => loaded.clone(),
            empty => {
                let loaded = Builder::default().build();
                empty.insert(loaded.map_err(|error| CredentialsError::from_msg(false, in_full(&error)))?).clone()
            }
        };
        let headers = credentials.headers(extensions).await;
        // The library never recovers from such an error, though the file may be put right.
        if headers.as_ref().is_err_and(|error| !error.is_transient()) {
            *self.0.lock().await = None;
        }
        headers
    }
}
