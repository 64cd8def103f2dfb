//! The settings of a dataset on the Hugging Face Hub, and the commit that it is read at.

mod token;

use once_cell::race::OnceBox;
use reqwest::Url;
use shardpack_runtime::{ErrorExt, Result};

use super::hub_url::HubUrl;
use super::location::{Location, Service, parse_endpoint};
use super::variables::Variables;

pub(crate) use self::token::HubToken;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

pub(crate) struct HubConfig {
    pub(crate) endpoint: Url,
    pub(crate) url: HubUrl,
    pub(crate) token: HubToken,
    /// Set once and with no lock, so that a forked child reads the same commit.
    pinned: OnceBox<Pinned>,
}

pub(crate) struct Pinned {
    pub(crate) commit: String,
    /// The store's URL, with the commit for its revision.
    pub(crate) location: String,
}

impl HubConfig {
    pub(super) fn gather(url: &HubUrl, options: &Variables, env: &Variables) -> Result<Self> {
        let config = Self {
            endpoint: endpoint(env)?,
            url: url.clone(),
            token: HubToken::gather(options, env),
            pinned: OnceBox::new(),
        };
        config.pin(&url.revision);
        Ok(config)
    }

    pub(crate) fn pinned(&self) -> Option<&Pinned> {
        self.pinned.get()
    }

    /// Only the first commit counts. Gives `None` for a text that is not a commit's id.
    pub(crate) fn pin(&self, commit: &str) -> Option<&Pinned> {
        if commit.len() != 40 || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        let pinned = Pinned {
            commit: commit.into(),
            location: self.url.at(commit),
        };
        Some(self.pinned.get_or_init(|| Box::new(pinned)))
    }
}

fn endpoint(env: &Variables) -> Result<Url> {
    let text = env.get("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT);
    parse_endpoint(text).map_err(|error| error.remedy("check HF_ENDPOINT"))
}

/// The dataset that a web location stands for, if it is one of the hub's own download URLs.
pub(crate) fn location_on_hub(location: &Location, env: &Variables) -> Option<Location> {
    let Service::Web(url) = &location.service else {
        return None;
    };
    let url = HubUrl::of_web(url, &endpoint(env).ok()?)?;
    Location::on_hub(url, location.shown.clone()).ok()
}
