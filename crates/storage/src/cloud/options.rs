//! Storage options: which keys exist, and how they combine with the environment.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::path::PathBuf;
use std::str::FromStr;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::StorageOptions;

/// Keys that `object_store` lacks.
const OUR_KEYS: &str =
    "retry_timeout profile aws_profile connection_string azure_storage_connection_string";
/// Keys worth suggesting, since `object_store` cannot list its own.
const USUAL_KEYS: &str = "access_key_id secret_access_key session_token region endpoint endpoint_url \
    aws_access_key_id aws_secret_access_key aws_session_token aws_region aws_endpoint aws_endpoint_url \
    skip_signature request_payer virtual_hosted_style_request metadata_endpoint account_name account_key \
    sas_token bearer_token client_id client_secret tenant_id use_emulator use_azure_cli msi_endpoint \
    azure_storage_account_name azure_storage_account_key azure_storage_sas_token azure_storage_endpoint \
    service_account service_account_key google_service_account application_credentials base_url \
    allow_http allow_invalid_certificates proxy_url connect_timeout read_timeout timeout user_agent";
/// What fsspec and boto3 call the same things.
const FOREIGN_KEYS: [(&str, &str); 6] = [
    ("anon", "skip_signature"),
    ("anonymous", "skip_signature"),
    ("key", "access_key_id"),
    ("secret", "secret_access_key"),
    ("region_name", "region"),
    ("profile_name", "profile"),
];

/// Names with their values: the environment, or the storage options with their keys in lower case.
#[derive(Default)]
pub(super) struct Variables(BTreeMap<String, String>);

impl Variables {
    pub(super) fn of_process() -> Self {
        let pairs = std::env::vars_os();
        pairs
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    /// Fails for a key that no kind of store knows. One that another kind knows is let through, so
    /// that one set of options can serve both ends of a copy.
    pub(super) fn of_options(options: &StorageOptions) -> Result<Self> {
        let lowered = || {
            options
                .iter()
                .map(|(key, value)| (key.to_ascii_lowercase(), value))
        };
        lowered().try_for_each(|(key, _)| check_key(&key))?;
        Ok(lowered().collect())
    }

    /// The value of the first of these names that is set.
    pub(super) fn first(&self, names: &[&str]) -> Option<&str> {
        names
            .iter()
            .find_map(|name| self.0.get(*name))
            .map(String::as_str)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.first(&[name])
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(is_true)
    }

    pub(super) fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.first(&["HOME", "USERPROFILE"])
            .map(|home| PathBuf::from(home).join(path))
    }

    /// The settings of one kind of store, among the names that start with `prefix`.
    pub(super) fn layer<K: FromStr + Eq + Hash>(&self, prefix: &str) -> Layer<K> {
        let mut pairs: Vec<_> = self
            .0
            .iter()
            .filter(|(name, _)| name.starts_with(prefix))
            .collect();
        // A key that names its cloud, such as `aws_endpoint`, wins over a plain one.
        pairs.sort_by_key(|(name, _)| {
            ["aws_", "azure_", "google_"]
                .iter()
                .any(|cloud| name.starts_with(cloud))
        });
        let parse = |(name, value): (&String, &String)| {
            Some((name.to_ascii_lowercase().parse().ok()?, value.clone()))
        };
        pairs.into_iter().filter_map(parse).collect()
    }
}

/// An empty value counts as none. One that was read from a file often ends in a line break.
impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs
            .into_iter()
            .map(|(name, value)| (name.into(), value.into().trim().to_owned()));
        Self(pairs.filter(|(_, value)| !value.is_empty()).collect())
    }
}

/// The settings that one source gives.
pub(super) type Layer<K> = HashMap<K, String>;

pub(super) fn has_any<K: Eq + Hash>(layer: &Layer<K>, keys: &[K]) -> bool {
    keys.iter().any(|key| layer.contains_key(key))
}

/// Fills the gaps of `upper` from `lower`. Credentials come from one source alone: a key from one
/// and a token from another would not fit together.
pub(super) fn underlay<K: Eq + Hash>(upper: &mut Layer<K>, lower: Layer<K>, credentials: &[K]) {
    let has_credentials = has_any(upper, credentials);
    for (key, value) in lower {
        if !(has_credentials && credentials.contains(&key)) {
            upper.entry(key).or_insert(value);
        }
    }
}

pub(super) fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&value.to_ascii_lowercase().as_str())
}

fn check_key(key: &str) -> Result<()> {
    if OUR_KEYS.split(' ').any(|ours| ours == key)
        || key.parse::<AmazonS3ConfigKey>().is_ok()
        || key.parse::<AzureConfigKey>().is_ok()
        || key.parse::<GoogleConfigKey>().is_ok()
    {
        return Ok(());
    }
    let known = OUR_KEYS.split(' ').chain(USUAL_KEYS.split(' '));
    let nearest = known
        .map(|known| (strsim::osa_distance(key, known), known))
        .min()
        .filter(|(edits, _)| *edits <= 3);
    let foreign = FOREIGN_KEYS
        .iter()
        .find(|(foreign, _)| *foreign == key)
        .map(|(_, ours)| *ours);
    let remedy = match foreign.or(nearest.map(|(_, known)| known)) {
        Some(known) => format!("did you mean {known}?"),
        None => {
            "the keys are those of object_store, such as endpoint, region and account_name".into()
        }
    };
    Err(Error::usage(format!("there is no storage option {}", printable(key))).remedy(remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_key_gets_a_suggestion_that_exists() {
        assert!(
            check_key("endpont")
                .unwrap_err()
                .message()
                .ends_with("did you mean endpoint?")
        );
        assert!(
            check_key("anon")
                .unwrap_err()
                .message()
                .ends_with("did you mean skip_signature?")
        );
        USUAL_KEYS.split(' ').try_for_each(check_key).unwrap();
    }
}
