//! Hands a store's requests for credentials to `shardpack._provider.Provider`.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::time::{Duration, UNIX_EPOCH};

use pyo3::prelude::*;
use serde::Deserialize;
use shardpack_storage::{
    CredentialProvider, Provided, ProviderFailure, StorageOptions, StorageOptionsExt,
};

use crate::gil;

pub(crate) struct Provider(AssertUnwindSafe<Py<PyAny>>);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Credentials {
        fields: BTreeMap<String, String>,
        /// In seconds since 1970.
        expires_at: Option<f64>,
    },
    Raised(String),
    Malformed(String),
}

impl Provider {
    pub(crate) fn new(object: Py<PyAny>) -> Self {
        Self(AssertUnwindSafe(object))
    }

    /// The Python object that these options were given, if any.
    pub(crate) fn object_in(options: &StorageOptions) -> Option<&Py<PyAny>> {
        let provider: &dyn Any = &**options.provider()?;
        let Self(object) = provider.downcast_ref()?;
        Some(object)
    }

    fn ask(&self, py: Python<'_>) -> Option<Answer> {
        let json = gil::call_method(self.0.bind(py), "answer", ()).ok()?;
        serde_json::from_str(&json.extract::<String>().ok()?).ok()
    }
}

impl CredentialProvider for Provider {
    fn provide(&self) -> Result<Provided, ProviderFailure> {
        let Some(answer) = gil::attach(|py, _| self.ask(py)) else {
            let reason = "it cannot be called while Python exits";
            return Err(ProviderFailure::Unusable(reason.into()));
        };
        match answer {
            Some(Answer::Credentials { fields, expires_at }) => {
                let to_time = |seconds: f64| UNIX_EPOCH + Duration::from_secs_f64(seconds.max(0.0));
                let expires = expires_at.map(to_time);
                Ok(Provided { fields, expires })
            }
            Some(Answer::Raised(error)) => {
                Err(ProviderFailure::Failed(format!("it raised {error}")))
            }
            Some(Answer::Malformed(reason)) => Err(ProviderFailure::Unusable(reason)),
            None => Err(ProviderFailure::Unusable("it gave no answer".into())),
        }
    }
}
