//! Settings for Google Cloud Storage, from where Google's tools keep them.

use std::path::{Path, PathBuf};

use object_store::gcp::GoogleConfigKey as Key;
use shardpack_runtime::Result;

use super::identity::Identity;
use super::variables::{Config, Variables, fill_gaps, has_any, value_of};

const CREDENTIALS: [Key; 4] = [
    Key::ServiceAccount,
    Key::ServiceAccountKey,
    Key::ApplicationCredentials,
    Key::BearerToken,
];

pub(super) fn gather(options: &Variables, env: &Variables) -> Result<(Config<Key>, Identity)> {
    let mut config = options.config("");
    fill_gaps(&mut config, env.config("GOOGLE_"), &CREDENTIALS);
    if let Some(emulator) = env.get("STORAGE_EMULATOR_HOST") {
        let url = with_scheme(emulator).trim_end_matches('/').into();
        config.entry(Key::BaseUrl).or_insert(url);
    } else if !has_any(&config, &CREDENTIALS)
        && let Some(file) = login_file(env)
    {
        config.insert(Key::ApplicationCredentials, file.to_string_lossy().into());
    }
    let identity = identity(&config, env)?;
    Ok((config, identity))
}

pub(super) fn endpoint(config: &Config<Key>) -> &str {
    value_of(config, Key::BaseUrl).unwrap_or("https://storage.googleapis.com")
}

fn identity(config: &Config<Key>, env: &Variables) -> Result<Identity> {
    if has_any(config, &CREDENTIALS) {
        return Ok(Identity::Configured);
    }
    if env.is_on("NO_GCE_CHECK") {
        return Ok(Identity::Anonymous);
    }
    let host = env.first(&["GCE_METADATA_HOST", "GCE_METADATA_ROOT"]);
    let service = host.map(with_scheme);
    Identity::of_machine(service.as_deref(), value_of(config, Key::BaseUrl))
}

/// The file that `gcloud auth application-default login` writes, if it exists.
fn login_file(env: &Variables) -> Option<PathBuf> {
    let folder = if let Some(named) = env.get("CLOUDSDK_CONFIG") {
        named.into()
    } else if let Some(on_windows) = env.get("APPDATA") {
        Path::new(on_windows).join("gcloud")
    } else {
        env.in_home(".config/gcloud")?
    };
    let file = folder.join("application_default_credentials.json");
    file.exists().then_some(file)
}

fn with_scheme(host: &str) -> String {
    if host.contains("://") {
        host.into()
    } else {
        format!("http://{host}")
    }
}
