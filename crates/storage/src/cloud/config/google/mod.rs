//! Settings for Google Cloud Storage, from where Google's tools keep them.

use std::path::{Path, PathBuf};

use object_store::aws::AwsCredential;
use object_store::gcp::GoogleConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::identity::{Identity, metadata_service};
use super::variables::{Config, Variables, fill_gaps, has_any, is_true, value_of};
use crate::cloud::sign_in::Source;
use crate::cloud::sign_in::google::{CredentialFile, Environment, Gcloud, MetadataServer};

const CREDENTIALS: [Key; 4] = [
    Key::ServiceAccount,
    Key::ServiceAccountKey,
    Key::BearerToken,
    Key::ApplicationCredentials,
];
/// The credentials that `object_store` signs with, without a request.
const FIXED_SECRETS: [Key; 3] = [
    Key::ServiceAccount,
    Key::ServiceAccountKey,
    Key::BearerToken,
];
/// Each gives gcloud an account without a login.
const GCLOUD_CREDENTIALS: [&str; 3] = [
    "CLOUDSDK_AUTH_ACCESS_TOKEN",
    "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE",
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
];

pub(super) fn gather(options: &Variables, env: &Variables) -> Result<(Config<Key>, Identity)> {
    let mut config = options.config("");
    fill_gaps(&mut config, env.config("GOOGLE_"), &CREDENTIALS);
    if let Some(emulator) = env.get("STORAGE_EMULATOR_HOST") {
        let url = with_scheme(emulator).trim_end_matches('/').into();
        config.entry(Key::BaseUrl).or_insert(url);
    }
    let identity = identity(&config, env)?;
    Ok((config, identity))
}

pub(super) fn endpoint(config: &Config<Key>) -> &str {
    value_of(config, Key::BaseUrl).unwrap_or("https://storage.googleapis.com")
}

/// The project that pays for signed requests.
pub(super) fn quota_project(config: &Config<Key>, env: &Variables) -> Option<String> {
    if let Some(project) = env.get("GOOGLE_CLOUD_QUOTA_PROJECT") {
        return Some(project.into());
    }
    if has_any(config, &FIXED_SECRETS) {
        return None;
    }
    let file = named_file(config, env).or_else(|| login_file(env))?;
    file.quota_project()
}

fn identity(config: &Config<Key>, env: &Variables) -> Result<Identity> {
    if value_of(config, Key::SkipSignature).is_some_and(is_true) {
        return Ok(Identity::Anonymous);
    }
    if has_any(config, &FIXED_SECRETS) {
        return Ok(Identity::Configured);
    }
    if let Some(file) = named_file(config, env) {
        file.check().map_err(|failure| {
            // The variable's value is not repeated, since people mistakenly put the key there.
            let reason = failure.reason();
            Error::usage(format!(
                "its file of Google credentials cannot be used: {reason}"
            ))
            .remedy("check GOOGLE_APPLICATION_CREDENTIALS and the option application_credentials")
        })?;
        return Ok(Identity::chain(vec![Box::new(file)], true));
    }

    let mut sources: Vec<Box<dyn Source>> = Vec::new();
    if let Some(file) = login_file(env) {
        sources.push(Box::new(file));
    }
    if let Some(server) = metadata_server(config, env)? {
        sources.push(Box::new(server));
    }
    if let Some(folder) = gcloud_folder(env) {
        let has_login =
            folder.join("credentials.db").exists() || env.first(&GCLOUD_CREDENTIALS).is_some();
        sources.push(Box::new(Gcloud { has_login }));
    }
    Ok(Identity::chain(sources, false))
}

fn named_file(config: &Config<Key>, env: &Variables) -> Option<CredentialFile> {
    let path = value_of(config, Key::ApplicationCredentials)?;
    Some(CredentialFile::new(path.into(), environment(env)))
}

/// The file that `gcloud auth application-default login` writes.
fn login_file(env: &Variables) -> Option<CredentialFile> {
    let path = gcloud_folder(env)?.join("application_default_credentials.json");
    Some(CredentialFile::new(path, environment(env)))
}

/// Where gcloud keeps the user's logins, which are not for an emulator.
fn gcloud_folder(env: &Variables) -> Option<PathBuf> {
    if env.get("STORAGE_EMULATOR_HOST").is_some() {
        None
    } else if let Some(named) = env.get("CLOUDSDK_CONFIG") {
        Some(named.into())
    } else if let Some(on_windows) = env.get("APPDATA") {
        Some(Path::new(on_windows).join("gcloud"))
    } else {
        env.in_home(".config/gcloud")
    }
}

fn metadata_server(config: &Config<Key>, env: &Variables) -> Result<Option<MetadataServer>> {
    if env.is_on("NO_GCE_CHECK") {
        return Ok(None);
    }
    let host = env.first(&["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"]);
    let named = host.map(with_scheme);
    let url = metadata_service(named.as_deref(), value_of(config, Key::BaseUrl))?;
    Ok(url.map(|url| MetadataServer::new(url, named.is_some())))
}

fn environment(env: &Variables) -> Environment {
    let mut aws_keys = None;
    if let Some(key_id) = env.get("AWS_ACCESS_KEY_ID")
        && let Some(secret_key) = env.get("AWS_SECRET_ACCESS_KEY")
    {
        aws_keys = Some(AwsCredential {
            key_id: key_id.into(),
            secret_key: secret_key.into(),
            token: env.get("AWS_SESSION_TOKEN").map(String::from),
        });
    }
    let aws_region = env.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
    Environment {
        allows_executables: env.get("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES") == Some("1"),
        aws_region: aws_region.map(String::from),
        aws_keys,
    }
}

fn with_scheme(host: &str) -> String {
    if host.contains("://") {
        host.into()
    } else {
        format!("http://{host}")
    }
}
