//! Hands the cached token to `object_store`, in the form that each cloud's client takes.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::{AzureAccessKey, AzureCredential, split_sas};
use object_store::gcp::GcpCredential;

use super::cache::TokenCache;
use super::source::Credential;

/// It never waits: a request is made only after the cache has given a token.
pub(crate) struct Signer<C> {
    tokens: Arc<TokenCache>,
    form: PhantomData<C>,
}

impl<C> Signer<C> {
    pub(crate) fn new(tokens: &Arc<TokenCache>) -> Arc<Self> {
        Arc::new(Self {
            tokens: Arc::clone(tokens),
            form: PhantomData,
        })
    }
}

#[async_trait]
impl<C: FromCredential> CredentialProvider for Signer<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        let grant = self.tokens.newest();
        let converted = grant.and_then(|grant| C::convert(grant.token.credential.clone()));
        converted
            .map(Arc::new)
            .ok_or_else(|| object_store::Error::Generic {
                store: "sign-in",
                source: "the credentials are malformed, or meant for another cloud".into(),
            })
    }
}

impl<C> fmt::Debug for Signer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Signer")
    }
}

pub(crate) trait FromCredential: Sized + Send + Sync {
    fn convert(credential: Credential) -> Option<Self>;
}

impl FromCredential for AwsCredential {
    fn convert(credential: Credential) -> Option<Self> {
        match credential {
            Credential::AwsKeys {
                access_key_id,
                secret_access_key,
                session_token,
            } => Some(Self {
                key_id: access_key_id,
                secret_key: secret_access_key,
                token: session_token,
            }),
            _ => None,
        }
    }
}

impl FromCredential for AzureCredential {
    fn convert(credential: Credential) -> Option<Self> {
        match credential {
            Credential::Bearer(token) => Some(Self::BearerToken(token)),
            Credential::AzureSas(query) => split_sas(&query).ok().map(Self::SASToken),
            Credential::AzureKey(key) => AzureAccessKey::try_new(&key).ok().map(Self::AccessKey),
            Credential::AwsKeys { .. } => None,
        }
    }
}

impl FromCredential for GcpCredential {
    fn convert(credential: Credential) -> Option<Self> {
        match credential {
            Credential::Bearer(bearer) => Some(Self { bearer }),
            _ => None,
        }
    }
}
