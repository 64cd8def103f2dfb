//! Profiles in the files that the AWS tools share: `~/.aws/config` and `~/.aws/credentials`.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind as Io;
use std::path::PathBuf;

use object_store::aws::AmazonS3ConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::cloud::config::variables::{Config, Variables, is_true};
use crate::cloud::sign_in::aws::Keys;

/// Of two names for one key, the later wins.
const KEYS: [(&str, Key); 3] = [
    ("region", Key::Region),
    ("endpoint_url", Key::Endpoint),
    ("s3.endpoint_url", Key::Endpoint),
];

type Section = HashMap<String, String>;

/// The sections of both files, by name.
#[derive(Default)]
pub(super) struct Profiles {
    config: HashMap<String, Section>,
    credentials: HashMap<String, Section>,
}

#[derive(Default)]
pub(super) struct Profile {
    pub(super) name: String,
    /// Keys there come before a login or a process, and keys in the other file after them.
    pub(super) has_keys_in_credentials_file: bool,
    values: Section,
}

impl Profiles {
    pub(super) fn read(env: &Variables) -> Result<Self> {
        Ok(Self {
            config: read_ini(env, "AWS_CONFIG_FILE", ".aws/config")?,
            credentials: read_ini(env, "AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")?,
        })
    }

    /// `None` if neither file has a profile of this name.
    pub(super) fn get(&self, name: &str) -> Option<Profile> {
        let in_config = self.config.get(&format!("profile {name}"));
        let in_config = in_config.or(self.config.get(name));
        let in_credentials = self.credentials.get(name);
        if in_config.is_none() && in_credentials.is_none() {
            return None;
        }
        let mut values = in_config.cloned().unwrap_or_default();
        if let Some(services) = values.get("services")
            && let Some(section) = self.config.get(&format!("services {services}"))
        {
            values.extend(section.clone());
        }
        let in_credentials = in_credentials.cloned().unwrap_or_default();
        let has_keys_in_credentials_file = in_credentials.contains_key("aws_access_key_id");
        values.extend(in_credentials);
        Some(Profile {
            name: name.into(),
            has_keys_in_credentials_file,
            values,
        })
    }

    /// The settings that the profiles of an `sso-session` share.
    pub(super) fn sso_session(&self, name: &str) -> Option<Profile> {
        Some(Profile {
            values: self.config.get(&format!("sso-session {name}"))?.clone(),
            ..Profile::default()
        })
    }
}

impl Profile {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// A setting that the variable of the same name overrides, as `AWS_CA_BUNDLE` does `ca_bundle`.
    pub(super) fn setting<'a>(&'a self, env: &'a Variables, name: &str) -> Option<&'a str> {
        let variable = format!("AWS_{}", name.to_ascii_uppercase());
        env.get(&variable).or(self.get(name))
    }

    pub(super) fn is_on(&self, env: &Variables, name: &str) -> bool {
        self.setting(env, name).is_some_and(is_true)
    }

    pub(super) fn ignores_endpoints(&self, env: &Variables) -> bool {
        self.is_on(env, "ignore_configured_endpoint_urls")
    }

    /// Where the store is.
    pub(super) fn config(&self) -> Config<Key> {
        let mut config = Config::new();
        for (name, key) in KEYS {
            if let Some(value) = self.values.get(name) {
                config.insert(key, value.clone());
            }
        }
        config
    }

    pub(super) fn keys(&self) -> Result<Option<Keys>> {
        let token = self.get("aws_session_token");
        let token = token.or(self.get("aws_security_token"));
        match (
            self.get("aws_access_key_id"),
            self.get("aws_secret_access_key"),
        ) {
            (Some(id), Some(secret)) => Ok(Some(Keys {
                access_key_id: id.into(),
                secret_access_key: secret.into(),
                session_token: token.map(String::from),
                expiration: None,
            })),
            (None, None) => Ok(None),
            _ => Err(self.fault("has only one of aws_access_key_id and aws_secret_access_key")),
        }
    }

    /// Whether it assumes a role with other keys.
    pub(super) fn assumes_role(&self) -> bool {
        let has_source = self.has("source_profile") || self.has("credential_source");
        self.has("role_arn") && has_source && !self.has("web_identity_token_file")
    }

    /// The error for a profile that cannot be used. `what` goes on from its name.
    pub(super) fn fault(&self, what: &str) -> Error {
        let cause = format!("the AWS profile {} {what}", printable(&self.name));
        Error::usage(cause).remedy(
            "mend it in ~/.aws, or for a public bucket set the storage option skip_signature=true",
        )
    }
}

/// A path from the settings, which may begin with `~/`.
pub(super) fn expand_home(path: &str, env: &Variables) -> PathBuf {
    let in_home = path.strip_prefix("~/").and_then(|rest| env.in_home(rest));
    in_home.unwrap_or(path.into())
}

/// The sections of the file that a variable names, or else of the one in the home folder.
fn read_ini(env: &Variables, variable: &str, in_home: &str) -> Result<HashMap<String, Section>> {
    let named = env.get(variable).map(|path| expand_home(path, env));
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
    for line in text.split(['\n', '\r']) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_kind_of_line_break_ends_a_line() {
        for line_break in ["\n", "\r\n", "\r"] {
            let text = ["[default]", "s3 =", "  addressing_style = path"].join(line_break);
            assert_eq!(parse_ini(&text)["default"]["s3.addressing_style"], "path");
        }
    }
}
