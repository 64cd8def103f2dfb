//! Which keys the storage options may have.

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

/// Keys that `object_store` lacks.
const OUR_KEYS: [&str; 5] = [
    "retry_timeout",
    "profile",
    "aws_profile",
    "connection_string",
    "azure_storage_connection_string",
];
/// Keys worth suggesting, since `object_store` cannot list its own.
const USUAL_KEYS: &str = "\
    access_key_id secret_access_key session_token region endpoint endpoint_url aws_access_key_id \
    aws_secret_access_key aws_session_token aws_region aws_endpoint aws_endpoint_url \
    skip_signature request_payer virtual_hosted_style_request metadata_endpoint account_name \
    account_key sas_token bearer_token client_id client_secret tenant_id use_emulator \
    use_azure_cli msi_endpoint azure_storage_account_name azure_storage_account_key \
    azure_storage_sas_token azure_storage_endpoint service_account service_account_key \
    google_service_account application_credentials base_url allow_http \
    allow_invalid_certificates proxy_url connect_timeout read_timeout timeout user_agent";
/// What fsspec and boto3 call the same things.
const FOREIGN_KEYS: [(&str, &str); 6] = [
    ("anon", "skip_signature"),
    ("anonymous", "skip_signature"),
    ("key", "access_key_id"),
    ("secret", "secret_access_key"),
    ("region_name", "region"),
    ("profile_name", "profile"),
];
/// A key that is further than this from every known one is no slip.
const MAX_EDITS: usize = 3;

/// Fails for a key that no kind of store knows.
pub(super) fn check_key(key: &str) -> Result<()> {
    if OUR_KEYS.contains(&key)
        || key.parse::<AmazonS3ConfigKey>().is_ok()
        || key.parse::<AzureConfigKey>().is_ok()
        || key.parse::<GoogleConfigKey>().is_ok()
    {
        return Ok(());
    }
    let error = Error::usage(format!("there is no storage option {}", printable(key)));
    match suggestion(key) {
        Some(known) => Err(error.remedy(format!("did you mean {known}?"))),
        None => Err(error.remedy(
            "the keys are those of object_store, such as endpoint, region and account_name",
        )),
    }
}

fn suggestion(key: &str) -> Option<&'static str> {
    if let Some((_, ours)) = FOREIGN_KEYS.iter().find(|(foreign, _)| *foreign == key) {
        return Some(ours);
    }
    let known = OUR_KEYS.into_iter().chain(USUAL_KEYS.split(' '));
    let (edits, nearest) = known
        .map(|known| (strsim::osa_distance(key, known), known))
        .min()?;
    (edits <= MAX_EDITS).then_some(nearest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_key_gets_a_suggestion_that_exists() {
        let message = |key| check_key(key).unwrap_err().message();
        assert!(message("endpont").ends_with("did you mean endpoint?"));
        assert!(message("anon").ends_with("did you mean skip_signature?"));
        USUAL_KEYS.split(' ').try_for_each(check_key).unwrap();
    }
}
