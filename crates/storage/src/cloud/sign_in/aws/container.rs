//! The role of an ECS task or an EKS pod, and whatever else serves keys in the same way.

use async_trait::async_trait;
use http::header::{ACCEPT, AUTHORIZATION};
use reqwest::Url;

use super::{Keys, hide, read_token, reworded};
use crate::cloud::sign_in::http::{Http, send};
use crate::cloud::sign_in::source::{Failure, Source, Token};

pub(crate) struct Container {
    /// Where the keys are served, or why the URL in the settings may not be asked.
    pub(crate) url: Result<Url, String>,
    /// Whether the service is on this machine, where a proxy could not reach it.
    pub(crate) is_local: bool,
    pub(crate) authorization: Option<Authorization>,
}

pub(crate) enum Authorization {
    Token(String),
    File(String),
}

#[async_trait]
impl Source for Container {
    fn name(&self) -> String {
        "container credentials".into()
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        let url = self.url.clone().map_err(Failure::Refused)?;
        let client = if self.is_local {
            &http.metadata
        } else {
            &http.service
        };
        let token = match &self.authorization {
            Some(Authorization::Token(token)) => token.clone(),
            Some(Authorization::File(path)) => read_token(path)?,
            None => String::new(),
        };
        let mut request = client.get(url).header(ACCEPT, "application/json");
        if !token.is_empty() {
            request = request.header(AUTHORIZATION, &token);
        }
        match send(request).await?.json::<Keys>() {
            Ok(keys) => keys.into_token(),
            Err(failure) => Err(reworded(failure, |reason| hide(reason, &token))),
        }
    }
}
