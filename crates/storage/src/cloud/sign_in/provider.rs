//! The calling program's own [`CredentialProvider`], as a source.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::http::Http;
use super::source::{Credential, Failure, Source, Token};
use crate::{CredentialProvider, ProviderFailure};

/// A provider does not say whether it has met a hiccup or a lasting fault, so this many failures
/// pass for hiccups. Once it has given a token, the cache goes on asking anyway.
const HICCUPS: u64 = 3;

/// Finds the credential for one cloud among a provider's fields, or says which ones that needs.
type Reader = fn(Fields) -> Result<Credential, &'static str>;
type Fields = BTreeMap<String, String>;

pub(crate) struct ProviderSource {
    provider: Arc<dyn CredentialProvider>,
    read: Reader,
    time_limit: Duration,
    failures: AtomicU64,
}

impl ProviderSource {
    pub(crate) fn new(
        provider: &Arc<dyn CredentialProvider>,
        read: Reader,
        time_limit: Duration,
    ) -> Self {
        Self {
            provider: Arc::clone(provider),
            read,
            time_limit,
            failures: AtomicU64::new(0),
        }
    }

    pub(crate) fn for_s3(mut fields: Fields) -> Result<Credential, &'static str> {
        let needs = "S3 needs access_key_id and secret_access_key";
        Ok(Credential::AwsKeys {
            access_key_id: fields.remove("access_key_id").ok_or(needs)?,
            secret_access_key: fields.remove("secret_access_key").ok_or(needs)?,
            session_token: fields.remove("token"),
        })
    }

    pub(crate) fn for_azure(mut fields: Fields) -> Result<Credential, &'static str> {
        if let Some(key) = fields.remove("access_key") {
            return Ok(Credential::AzureKey(key));
        }
        if let Some(sas) = fields.remove("sas_token") {
            return Ok(Credential::AzureSas(sas));
        }
        bearer(fields).ok_or("Azure needs token, sas_token or access_key")
    }

    pub(crate) fn for_google(fields: Fields) -> Result<Credential, &'static str> {
        bearer(fields).ok_or("GCS needs token")
    }

    fn failure(&self, failure: ProviderFailure) -> Failure {
        match failure {
            ProviderFailure::Failed(reason) => {
                if self.failures.fetch_add(1, Ordering::Relaxed) < HICCUPS {
                    Failure::Transient(reason)
                } else {
                    Failure::Refused(reason)
                }
            }
            ProviderFailure::Unusable(reason) => Failure::Refused(reason),
        }
    }
}

/// Beside AWS keys, `token` is a session's, which no other cloud is to see.
fn bearer(mut fields: Fields) -> Option<Credential> {
    if fields.contains_key("access_key_id") {
        return None;
    }
    fields.remove("token").map(Credential::Bearer)
}

#[async_trait]
impl Source for ProviderSource {
    fn name(&self) -> String {
        "credential_provider".into()
    }

    async fn fetch(&self, _: &Http) -> Result<Token, Failure> {
        let provider = Arc::clone(&self.provider);
        let call = spawn_blocking(move || provider.provide());
        let Ok(ended) = timeout(self.time_limit, call).await else {
            let reason = format!("it took more than {:?}", self.time_limit);
            return Err(Failure::Transient(reason));
        };
        let answer = ended.map_err(|_| Failure::Refused("it gave no answer".into()))?;
        let mut provided = answer.map_err(|failure| self.failure(failure))?;
        provided.fields.retain(|_, value| !value.is_empty());
        let credential = (self.read)(provided.fields).map_err(|needs| {
            Failure::Refused(format!("what it returned does not fit this store: {needs}"))
        })?;
        Ok(Token {
            credential,
            expires: provided.expires,
        })
    }
}
