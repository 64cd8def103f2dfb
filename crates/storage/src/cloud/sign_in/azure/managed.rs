//! The identity that a machine or a job gets from a service beside it.
//!
//! Every kind of host takes one request, and they differ only in the names that it uses.

use async_trait::async_trait;
use reqwest::{RequestBuilder, Url};

use super::Principal;
use super::token::{token_in, with_form};
use crate::cloud::sign_in::http::{Http, Reply, is_listening, send};
use crate::cloud::sign_in::source::{Failure, Token};

/// How one kind of host is asked.
pub(crate) struct Host {
    name: &'static str,
    api_version: Option<&'static str>,
    /// The header for the secret that the host has put in the environment.
    secret_header: Option<&'static str>,
    /// The parameters that pick an identity by its client id and by its resource id.
    selectors: Option<(&'static str, &'static str)>,
    takes_form: bool,
    /// Nothing shows that the service exists, so we may be on a laptop or another cloud.
    is_guess: bool,
    /// If it refuses, no other identity may take its place.
    is_binding: bool,
}

impl Host {
    pub(crate) const VM: Self = Self {
        name: "the machine's managed identity",
        api_version: Some("2018-02-01"),
        secret_header: None,
        selectors: Some(("client_id", "msi_res_id")),
        takes_form: false,
        is_guess: true,
        is_binding: false,
    };
    /// The service that the option `msi_endpoint` names, which may be a VM's or an App Service's.
    pub(crate) const NAMED: Self = Self {
        name: "the managed identity at msi_endpoint",
        api_version: Some("2019-08-01"),
        secret_header: Some("X-IDENTITY-HEADER"),
        ..Self::VM
    };
    pub(crate) const APP_SERVICE: Self = Self {
        name: "App Service's managed identity",
        selectors: Some(("client_id", "mi_res_id")),
        is_guess: false,
        ..Self::NAMED
    };
    pub(crate) const AZURE_ML: Self = Self {
        name: "Azure ML's managed identity",
        api_version: Some("2017-09-01"),
        secret_header: Some("secret"),
        selectors: Some(("clientid", "msi_res_id")),
        is_guess: false,
        ..Self::VM
    };
    pub(crate) const CLOUD_SHELL: Self = Self {
        name: "Cloud Shell's user",
        api_version: None,
        secret_header: None,
        selectors: None,
        takes_form: true,
        is_guess: false,
        is_binding: false,
    };
    pub(crate) const JOB_SUBMITTER: Self = Self {
        name: "the Azure ML job's submitter",
        takes_form: false,
        is_binding: true,
        ..Self::CLOUD_SHELL
    };
}

/// Picks one of a host's identities.
pub(crate) enum Selector {
    Client(String),
    Object(String),
    Resource(String),
}

pub(crate) struct ManagedIdentity {
    pub(crate) host: &'static Host,
    pub(crate) endpoint: Url,
    pub(crate) secret: Option<String>,
    pub(crate) selector: Option<Selector>,
}

#[async_trait]
impl Principal for ManagedIdentity {
    fn name(&self) -> String {
        self.host.name.into()
    }

    async fn token(&self, resource: &str, http: &Http) -> Result<Token, Failure> {
        if self.host.is_guess && !is_listening(&self.endpoint).await {
            let address = self.endpoint.origin().ascii_serialization();
            return Err(Failure::Absent(format!("nothing answers at {address}")));
        }
        let reply = send(self.request(resource, http)).await?;
        let token = reply.json().and_then(|json| token_in(&json));
        token.map_err(|failure| self.judge(failure, &reply))
    }
}

impl ManagedIdentity {
    fn request(&self, resource: &str, http: &Http) -> RequestBuilder {
        let mut fields = vec![("resource", resource)];
        if let Some(version) = self.host.api_version {
            fields.push(("api-version", version));
        }
        if let Some((by_client, by_resource)) = self.host.selectors
            && let Some(selector) = &self.selector
        {
            fields.push(match selector {
                Selector::Client(id) => (by_client, id),
                Selector::Object(id) => ("object_id", id),
                Selector::Resource(id) => (by_resource, id),
            });
        }
        let mut url = self.endpoint.clone();
        let mut request = if self.host.takes_form {
            with_form(http.metadata.post(url), &fields)
        } else {
            url.query_pairs_mut().extend_pairs(fields);
            http.metadata.get(url)
        };
        if let (Some(header), Some(secret)) = (self.host.secret_header, &self.secret) {
            request = request.header(header, secret);
        }
        request.header("Metadata", "true")
    }

    /// What an answer without a token means for the chain.
    fn judge(&self, failure: Failure, reply: &Reply) -> Failure {
        let failure = failure.hiding(self.secret.as_deref().unwrap_or_default());
        let Failure::Refused(reason) = failure else {
            return failure;
        };
        // A VM's service says 404 or 410 while it is updated. The other clouds have theirs at the
        // same address, and say 404 with a page of HTML.
        let is_updating = matches!(reply.status.as_u16(), 404 | 410)
            && !reply.body.trim_ascii_start().starts_with(b"<");
        if self.host.is_guess && is_updating {
            Failure::Transient(reason)
        } else if self.host.is_binding {
            Failure::Refused(reason)
        } else {
            Failure::Absent(reason)
        }
    }
}
