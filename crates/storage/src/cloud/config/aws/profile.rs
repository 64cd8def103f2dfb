//! Profiles in the files that the AWS tools share: `~/.aws/config` and `~/.aws/credentials`.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind as Io;
use std::path::PathBuf;

use object_store::aws::AmazonS3ConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::cloud::config::variables::{Config, Variables};

/// Of two names for one key, the later wins.
const KEYS: [(&str, Key); 9] = [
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
const UNSUPPORTED: [&str; 5] = [
    "sso_session",
    "sso_start_url",
    "credential_process",
    "source_profile",
    "credential_source",
];

type Section = HashMap<String, String>;

pub(super) struct Profile {
    name: String,
    values: Section,
}

impl Profile {
    /// `None` if neither file has a profile of this name.
    pub(super) fn read(name: &str, env: &Variables) -> Result<Option<Self>> {
        let mut config = read_ini(env, "AWS_CONFIG_FILE", ".aws/config")?;
        let mut credentials = read_ini(env, "AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")?;
        let in_config = config
            .remove(&format!("profile {name}"))
            .or_else(|| config.remove(name));
        let in_credentials = credentials.remove(name);
        if in_config.is_none() && in_credentials.is_none() {
            return Ok(None);
        }
        let mut values = in_config.unwrap_or_default();
        if let Some(services) = values.get("services")
            && let Some(section) = config.remove(&format!("services {services}"))
        {
            values.extend(section);
        }
        values.extend(in_credentials.unwrap_or_default());
        Ok(Some(Self {
            name: name.into(),
            values,
        }))
    }

    pub(super) fn config(&self) -> Config<Key> {
        let mut config = Config::new();
        for (name, key) in KEYS {
            if let Some(value) = self.values.get(name) {
                config.insert(key, value.clone());
            }
        }
        config
    }

    /// Going on as somebody else than the profile means would end in a puzzling refusal.
    pub(super) fn check_supported(&self) -> Result<()> {
        let has = |key: &str| self.values.contains_key(key);
        if has("aws_access_key_id") && !has("role_arn") {
            return Ok(());
        }
        let Some(key) = UNSUPPORTED.into_iter().find(|key| has(key)) else {
            return Ok(());
        };
        let name = printable(&self.name);
        let cause = format!("the AWS profile {name} uses {key}, which is not supported");
        Err(Error::usage(cause).remedy(
            "set the variables that `aws configure export-credentials --format env` prints, or \
             for a public bucket set AWS_SKIP_SIGNATURE=true",
        ))
    }
}

/// The sections of the file that a variable names, or else of the one in the home folder.
fn read_ini(env: &Variables, variable: &str, in_home: &str) -> Result<HashMap<String, Section>> {
    let named = env.get(variable).map(PathBuf::from);
    let Some(path) = named.or_else(|| env.in_home(in_home)) else {
        return Ok(HashMap::new());
    };
    match fs::read(&path) {
        Ok(bytes) => Ok(parse_ini(&shardpack_runtime::to_text(&bytes))),
        Err(error) if matches!(error.kind(), Io::NotFound | Io::NotADirectory) => {
            Ok(HashMap::new())
        }
        Err(error) => {
            let path = path.display();
            Err(Error::usage(format!("{path} cannot be read: {error}")))
        }
    }
}

/// The sections by name. A key indented below `s3 =` comes out as `s3.key`.
fn parse_ini(text: &str) -> HashMap<String, Section> {
    let mut sections: HashMap<String, Section> = HashMap::new();
    let mut section = String::new();
    let mut group = None;
    for line in text.lines() {
        if line.trim().starts_with(['#', ';']) {
            continue;
        }
        if let Some(name) = section_name(line) {
            section = name;
            sections.entry(section.clone()).or_default();
            group = None;
        } else if let Some((key, value)) = line.split_once('=') {
            let mut key = key.trim().to_ascii_lowercase();
            let value = value.trim();
            let is_indented = line.starts_with([' ', '\t']);
            match &group {
                Some(group) if is_indented => key = format!("{group}.{key}"),
                _ if value.is_empty() => group = Some(key.clone()),
                _ => group = None,
            }
            if !value.is_empty() {
                let values = sections.entry(section.clone()).or_default();
                values.insert(key, value.into());
            }
        }
    }
    sections
}

/// The name in a line such as `[profile "lab"]`, with single blanks and no quotes.
fn section_name(line: &str) -> Option<String> {
    let (name, _) = line.trim().strip_prefix('[')?.split_once(']')?;
    let words: Vec<&str> = name.split_whitespace().collect();
    Some(words.join(" ").replace('"', ""))
}
