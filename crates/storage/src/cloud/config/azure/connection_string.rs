//! Azure's connection strings, such as `AccountName=NAME;AccountKey=KEY`.

use object_store::azure::AzureConfigKey as Key;
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::cloud::config::variables::Config;

/// With no text there are no settings.
pub(super) fn parse(text: Option<&str>) -> Result<Config<Key>> {
    let mut config = Config::new();
    let Some(text) = text else {
        return Ok(config);
    };
    let mut protocol = "https";
    let mut domain = "core.windows.net";
    for pair in text.split(';').map(str::trim) {
        if pair.is_empty() {
            continue;
        }
        let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
        match name.to_ascii_lowercase().as_str() {
            "defaultendpointsprotocol" => protocol = value,
            "endpointsuffix" => domain = value,
            name => {
                if let Some(key) = key_of(name) {
                    config.insert(key, value.into());
                }
            }
        }
    }
    match (config.get(&Key::AccountName), config.get(&Key::Endpoint)) {
        (Some(name), None) => {
            config.insert(Key::Endpoint, format!("{protocol}://{name}.blob.{domain}"));
        }
        (None, Some(endpoint)) => {
            let name = account_name(endpoint).ok_or_else(malformed)?;
            config.insert(Key::AccountName, name);
        }
        (None, None) if !config.contains_key(&Key::UseEmulator) => return Err(malformed()),
        _ => {}
    }
    Ok(config)
}

fn key_of(name: &str) -> Option<Key> {
    match name {
        "accountname" => Some(Key::AccountName),
        "accountkey" => Some(Key::AccessKey),
        "sharedaccesssignature" => Some(Key::SasKey),
        "blobendpoint" => Some(Key::Endpoint),
        "usedevelopmentstorage" => Some(Key::UseEmulator),
        _ => None,
    }
}

/// An emulator has the account in its path, and Azure at the start of its host name.
fn account_name(endpoint: &str) -> Option<String> {
    let url = Url::parse(endpoint).ok()?;
    let name = match url.path().trim_matches('/') {
        "" => url.host_str()?.split('.').next()?,
        path => path,
    };
    Some(name.into())
}

fn malformed() -> Error {
    Error::usage("the Azure connection string is malformed")
        .remedy("it has the form AccountName=NAME;AccountKey=KEY, and a shell needs it in quotes")
}
