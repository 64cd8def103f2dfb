//! What a place that gives tokens has to do, and what it may answer.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::http::Http;

/// One way to sign in.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// What a user would call it, such as `az login`. It holds no secret.
    fn name(&self) -> String;

    /// Makes one attempt, which ends within a limited time.
    async fn fetch(&self, http: &Http) -> Result<Token, Failure>;
}

/// Why a source gave no token. The text is shown to the user, and holds no secret.
#[derive(Debug, Clone)]
pub(crate) enum Failure {
    /// This machine or user has no such identity, so the next source is asked.
    Absent(String),
    /// The identity exists but cannot be used. No later source is asked, since that would sign in
    /// as somebody else than the user means.
    Refused(String),
    /// Another attempt may succeed.
    Transient(String),
}

impl Failure {
    pub(crate) fn reason(&self) -> &str {
        let (Self::Absent(reason) | Self::Refused(reason) | Self::Transient(reason)) = self;
        reason
    }

    /// The same kind of failure, with another text.
    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        let (Self::Absent(reason) | Self::Refused(reason) | Self::Transient(reason)) = &mut self;
        *reason = reword(reason);
        self
    }

    /// Takes out a secret that was sent to a service, in case its answer repeats it.
    pub(crate) fn hiding(self, secret: &str) -> Self {
        if secret.is_empty() {
            return self;
        }
        self.reworded(|reason| reason.replace(secret, "<hidden>"))
    }
}

/// It has no `Debug`, so that it cannot be printed by mistake.
#[derive(Clone)]
pub(crate) enum Credential {
    AwsKeys {
        access_key_id: String,
        secret_access_key: String,
        session_token: Option<String>,
    },
    /// An OAuth access token, for Azure or Google.
    Bearer(String),
    /// A shared access signature, as a query.
    AzureSas(String),
    /// An account key, in Base64.
    AzureKey(String),
}

impl Credential {
    /// The parts that must never be printed.
    pub(crate) fn secrets(&self) -> Vec<&str> {
        match self {
            Self::AwsKeys {
                secret_access_key,
                session_token,
                ..
            } => [Some(secret_access_key), session_token.as_ref()]
                .into_iter()
                .flatten()
                .map(String::as_str)
                .collect(),
            Self::Bearer(secret) | Self::AzureSas(secret) | Self::AzureKey(secret) => vec![secret],
        }
    }

    /// Whether it can stand in a header. `object_store` panics on one that cannot.
    pub(super) fn is_one_line(&self) -> bool {
        let mut parts = self.secrets();
        if let Self::AwsKeys { access_key_id, .. } = self {
            parts.push(access_key_id);
        }
        !parts.iter().any(|part| part.contains(char::is_control))
    }
}

#[derive(Clone)]
pub(crate) struct Token {
    pub(crate) credential: Credential,
    /// `None` if it lasts for ever.
    pub(crate) expires: Option<SystemTime>,
}

impl Token {
    /// A token that lasts this long from now.
    pub(crate) fn lasting(credential: Credential, lifetime: Duration) -> Self {
        Self {
            credential,
            expires: SystemTime::now().checked_add(lifetime),
        }
    }

    pub(super) fn has_expired(&self) -> bool {
        let now = SystemTime::now();
        self.expires.is_some_and(|expires| expires <= now)
    }
}
