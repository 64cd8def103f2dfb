//! An application that signs in to Entra ID: a service principal, or a workload identity.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use shardpack_runtime::{printable, to_text};

use super::token::{token_in, with_form};
use super::{Principal, certificate};
use crate::cloud::sign_in::http::{Http, send};
use crate::cloud::sign_in::source::{Failure, Token};

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub(crate) struct Application {
    /// The URL of Entra ID, with no `/` at its end.
    pub(crate) authority: String,
    pub(crate) tenant_id: String,
    pub(crate) client_id: String,
    pub(crate) proof: Proof,
    /// A later source signs in as this same application, so a refusal need not end the chain.
    pub(crate) has_other_proof: bool,
}

/// How an application shows who it is. Files are read for each token, since they are rotated.
pub(crate) enum Proof {
    Secret(String),
    Certificate(PathBuf),
    FederatedToken(PathBuf),
}

#[async_trait]
impl Principal for Application {
    fn name(&self) -> String {
        let name = match self.proof {
            Proof::Secret(_) => "the service principal's secret",
            Proof::Certificate(_) => "the service principal's certificate",
            Proof::FederatedToken(_) => "workload identity",
        };
        name.into()
    }

    async fn token(&self, resource: &str, http: &Http) -> Result<Token, Failure> {
        match self.ask(resource, http).await {
            Err(Failure::Refused(reason)) if self.has_other_proof => Err(Failure::Absent(reason)),
            outcome => outcome,
        }
    }
}

impl Application {
    async fn ask(&self, resource: &str, http: &Http) -> Result<Token, Failure> {
        let url = format!("{}/{}/oauth2/v2.0/token", self.authority, self.tenant_id);
        let scope = format!("{resource}/.default");
        let proof = match &self.proof {
            Proof::Secret(secret) => secret.clone(),
            Proof::Certificate(path) => {
                certificate::assertion(&read(path)?, &self.client_id, &url)?
            }
            Proof::FederatedToken(path) => to_text(&read(path)?).trim().to_owned(),
        };
        let mut fields = vec![
            ("grant_type", "client_credentials"),
            ("client_id", &self.client_id),
            ("scope", &scope),
        ];
        if matches!(self.proof, Proof::Secret(_)) {
            fields.push(("client_secret", &proof));
        } else {
            fields.push(("client_assertion_type", JWT_BEARER));
            fields.push(("client_assertion", &proof));
        }
        let reply = send(with_form(http.service.post(&url), &fields)).await?;
        token_in(&reply.json().map_err(|failure| failure.hiding(&proof))?)
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    std::fs::read(path).map_err(|error| {
        let path = printable(path.as_os_str().as_encoded_bytes());
        Failure::Refused(format!("{path} cannot be read: {error}"))
    })
}
