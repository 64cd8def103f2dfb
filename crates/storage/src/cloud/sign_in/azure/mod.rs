//! Azure's ways to sign in.
//!
//! Each is a [`Principal`], which can get a token for any of Azure's services. [`ForStorage`] asks
//! one for Blob Storage, and [`ForDatastore`] first for the service that knows Azure ML's
//! datastores.

mod certificate;
mod cli;
mod datastore;
mod entra;
mod fabric;
mod managed;
mod token;

use async_trait::async_trait;

pub(crate) use self::cli::AzLogin;
pub(crate) use self::datastore::{Container, Datastore, ForDatastore};
pub(crate) use self::entra::{Application, Proof};
pub(crate) use self::fabric::FabricSession;
pub(crate) use self::managed::{Host, ManagedIdentity, Selector};
use super::http::Http;
use super::source::{Failure, Source, Token};

/// What tokens for Blob Storage are issued for, in the sovereign clouds too.
const STORAGE: &str = "https://storage.azure.com";

/// A user, an application or a machine that Azure knows.
#[async_trait]
pub(crate) trait Principal: Send + Sync {
    /// As [`Source::name`].
    fn name(&self) -> String;

    /// Makes one attempt to get a token for the service at `resource`.
    async fn token(&self, resource: &str, http: &Http) -> Result<Token, Failure>;
}

pub(crate) struct ForStorage(pub(crate) Box<dyn Principal>);

#[async_trait]
impl Source for ForStorage {
    fn name(&self) -> String {
        self.0.name()
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        self.0.token(STORAGE, http).await
    }
}

/// A way that the environment names and we cannot take. It is there to say so in the error.
pub(crate) struct Unsupported {
    pub(crate) name: &'static str,
    pub(crate) reason: &'static str,
}

#[async_trait]
impl Principal for Unsupported {
    fn name(&self) -> String {
        self.name.into()
    }

    async fn token(&self, _: &str, _: &Http) -> Result<Token, Failure> {
        Err(Failure::Absent(self.reason.into()))
    }
}
