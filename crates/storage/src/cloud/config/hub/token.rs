//! The user's token for the hub, looked for where `huggingface_hub` does.

use std::fmt;
use std::path::PathBuf;

use shardpack_runtime::printable;

use shardpack_runtime::to_text;

use crate::cloud::config::variables::Variables;
use crate::cloud::config::web;

const VARIABLES: [&str; 2] = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"];

/// Where the token comes from. It shows as that place, and never as the token.
pub(crate) enum HubToken {
    Given {
        setting: &'static str,
        token: String,
    },
    /// The hub's own tools renew this file.
    File(PathBuf),
    Off,
}

impl HubToken {
    pub(super) fn gather(options: &Variables, env: &Variables) -> Self {
        let given = |setting, token: &str| Self::Given {
            setting,
            token: token.into(),
        };
        if options.is_on("skip_signature") {
            return Self::Off;
        }
        if let Some(token) = web::bearer_token(options) {
            return given("the storage option bearer_token", token);
        }
        if env.is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
            return Self::Off;
        }
        for name in VARIABLES {
            if let Some(token) = env.get(name) {
                return given(name, token);
            }
        }
        token_file(env).map_or(Self::Off, Self::File)
    }

    /// The token as it is now, if there is one.
    pub(crate) fn read(&self) -> Option<String> {
        let text = match self {
            Self::Given { token, .. } => token.clone(),
            Self::File(path) => to_text(&std::fs::read(path).ok()?).into(),
            Self::Off => return None,
        };
        // No token has other characters, and some of those cannot stand in a header.
        let token: String = text.chars().filter(char::is_ascii_graphic).collect();
        (!token.is_empty()).then_some(token)
    }
}

impl fmt::Display for HubToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Given { setting, .. } => f.write_str(setting),
            Self::File(path) => f.write_str(&printable(path.as_os_str().as_encoded_bytes())),
            Self::Off => f.write_str("nowhere"),
        }
    }
}

fn token_file(env: &Variables) -> Option<PathBuf> {
    let path_in = |name| {
        let text = env.get(name)?;
        match text.strip_prefix("~/") {
            Some(below_home) => env.in_home(below_home),
            None => Some(PathBuf::from(text)),
        }
    };
    if let Some(file) = path_in("HF_TOKEN_PATH") {
        return Some(file);
    }
    if let Some(folder) = path_in("HF_HOME") {
        return Some(folder.join("token"));
    }
    let cache = path_in("XDG_CACHE_HOME").or_else(|| env.in_home(".cache"))?;
    Some(cache.join("huggingface").join("token"))
}
