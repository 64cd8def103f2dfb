//! Profiles in the files that the AWS tools share: `~/.aws/config` and `~/.aws/credentials`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{fs, io};

use object_store::aws::AmazonS3ConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use super::options::{Layer, Variables};

type Section = HashMap<String, String>;

pub(super) fn profile_layer(profile: &Section) -> Layer<Key> {
    let keys = [
        ("aws_access_key_id", Key::AccessKeyId),
        ("aws_secret_access_key", Key::SecretAccessKey),
        ("aws_session_token", Key::Token),
        ("web_identity_token_file", Key::WebIdentityTokenFile),
        ("role_arn", Key::RoleArn),
        ("role_session_name", Key::RoleSessionName),
        ("region", Key::Region),
        ("endpoint_url", Key::Endpoint),
        ("s3.endpoint_url", Key::Endpoint),
    ];
    keys.into_iter()
        .filter_map(|(name, key)| Some((key, profile.get(name)?.clone())))
        .collect()
}

/// Going on as somebody else than the profile means would end in a puzzling refusal.
pub(super) fn check_supported(name: &str, profile: &Section) -> Result<()> {
    let unsupported = [
        "sso_session",
        "sso_start_url",
        "credential_process",
        "source_profile",
        "credential_source",
    ];
    let has_keys = profile.contains_key("aws_access_key_id") && !profile.contains_key("role_arn");
    match unsupported.iter().find(|key| !has_keys && profile.contains_key(**key)) {
        Some(key) => Err(Error::usage(format!("the AWS profile {} uses {key}, which is not supported", printable(name)))
            .remedy("set the variables that `aws configure export-credentials --format env` prints, or for a public bucket set AWS_SKIP_SIGNATURE=true")),
        None => Ok(()),
    }
}

pub(super) fn read_profile(name: &str, env: &Variables) -> Result<Option<Section>> {
    let read = |variable, usual| {
        let Some(path) = env
            .get(variable)
            .map(PathBuf::from)
            .or_else(|| env.in_home(usual))
        else {
            return Ok(HashMap::new());
        };
        match fs::read(&path) {
            Ok(bytes) => Ok(parse_ini(&String::from_utf8_lossy(&bytes))),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                Ok(HashMap::new())
            }
            Err(error) => Err(Error::usage(format!(
                "{} cannot be read: {error}",
                path.display()
            ))),
        }
    };
    let mut config = read("AWS_CONFIG_FILE", ".aws/config")?;
    let credentials = read("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")?.remove(name);
    let profile = config
        .remove(&format!("profile {name}"))
        .or_else(|| config.remove(name));
    let services = profile
        .as_ref()
        .and_then(|found| config.remove(&format!("services {}", found.get("services")?)));
    Ok([profile, services, credentials]
        .into_iter()
        .flatten()
        .reduce(|mut all, more| {
            all.extend(more);
            all
        }))
}

/// The sections by name. A key indented below `s3 =` comes out as `s3.key`.
fn parse_ini(text: &str) -> HashMap<String, Section> {
    let mut sections: HashMap<String, Section> = HashMap::new();
    let (mut section, mut group) = (String::new(), None);
    for line in text
        .trim_start_matches('\u{feff}')
        .lines()
        .filter(|line| !line.trim().starts_with(['#', ';']))
    {
        if let Some((name, _)) = line
            .trim()
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
        {
            section = name
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                .replace('"', "");
            sections.entry(section.clone()).or_default();
            group = None;
        } else if let Some((key, value)) = line.split_once('=') {
            let (mut key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            match &group {
                Some(group) if line.starts_with([' ', '\t']) => key = format!("{group}.{key}"),
                _ => group = value.is_empty().then(|| key.clone()),
            }
            if !value.is_empty() {
                sections
                    .entry(section.clone())
                    .or_default()
                    .insert(key, value.into());
            }
        }
    }
    sections
}
