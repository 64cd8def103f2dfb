//! The URLs that name a folder of a dataset on the Hugging Face Hub.

use percent_encoding::percent_decode_str;
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Result};

const FORM: &str = "write it as hf://datasets/OWNER/NAME[@REVISION][/PATH]";

#[derive(Clone)]
pub(crate) struct HubUrl {
    /// `OWNER/NAME`.
    pub(crate) dataset: String,
    /// A branch, a tag or a commit.
    pub(crate) revision: String,
    /// The folder within the dataset.
    pub(super) path: String,
    before_revision: String,
    after_revision: String,
}

impl HubUrl {
    /// `rest` is what follows `hf://`.
    pub(super) fn parse(rest: &str) -> Result<Self> {
        let query = rest.split_once('?').map(|(_, query)| query);
        if query.is_some_and(|query| query.contains('=')) {
            let error = Error::usage("hf:// URLs take no query");
            return Err(error.remedy("put a token in HF_TOKEN"));
        }
        let Some(rest) = rest.strip_prefix("datasets/") else {
            let cause = "only the hub's datasets can be read, not its models, spaces or buckets";
            return Err(Error::usage(cause).remedy(FORM));
        };
        Self::of_dataset(rest).ok_or_else(|| {
            Error::usage("the hf:// URL is malformed")
                .remedy(FORM)
                .remedy("a slash in a revision is written %2F")
        })
    }

    /// `text` is `OWNER/NAME[@REVISION][/PATH]`.
    fn of_dataset(text: &str) -> Option<Self> {
        let (owner, rest) = text.split_once('/')?;
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let (revision, after_revision) = match rest.strip_prefix('@') {
            Some(rest) => split_revision(rest)?,
            None => ("main".into(), rest),
        };
        Some(Self {
            dataset: dataset_name(owner, name)?,
            revision,
            path: after_revision.into(),
            before_revision: format!("hf://datasets/{owner}/{name}@"),
            after_revision: after_revision.into(),
        })
    }

    /// The folder at `ENDPOINT/datasets/OWNER/NAME/resolve/REVISION[/PATH]`. A URL with credentials
    /// of its own does not have that form.
    pub(super) fn of_web(url: &Url, endpoint: &Url) -> Option<Self> {
        if url.query().is_some() {
            return None;
        }
        let datasets = format!("{}/datasets/", endpoint.as_str().trim_end_matches('/'));
        let (owner, rest) = url.as_str().strip_prefix(&datasets)?.split_once('/')?;
        let (name, rest) = rest.split_once('/')?;
        let (revision, after_revision) = split_revision(rest.strip_prefix("resolve/")?)?;
        Some(Self {
            dataset: dataset_name(owner, name)?,
            revision,
            path: decode(after_revision)?,
            before_revision: format!("{datasets}{owner}/{name}/resolve/"),
            after_revision: after_revision.into(),
        })
    }

    /// The same URL with another revision.
    pub(super) fn at(&self, commit: &str) -> String {
        format!("{}{commit}{}", self.before_revision, self.after_revision)
    }
}

/// The revision at the start of a text, and what follows it. Only the hub's own references,
/// `refs/pr/N` and `refs/convert/X`, may have plain slashes.
fn split_revision(text: &str) -> Option<(String, &str)> {
    let is_reference = text.starts_with("refs/pr/") || text.starts_with("refs/convert/");
    let inner_slashes = if is_reference { 2 } else { 0 };
    let next_slash = text.match_indices('/').nth(inner_slashes);
    let (revision, rest) = text.split_at(next_slash.map_or(text.len(), |(at, _)| at));
    let revision = decode(revision)?;
    let is_cut_short = revision.is_empty() || revision == "refs" || revision.ends_with(['/', '.']);
    if is_cut_short || revision.contains(char::is_control) {
        return None;
    }
    Some((revision, rest))
}

fn dataset_name(owner: &str, name: &str) -> Option<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    let is_name = |part: &str| !part.trim_matches('.').is_empty() && part.chars().all(is_allowed);
    (is_name(owner) && is_name(name)).then(|| format!("{owner}/{name}"))
}

fn decode(text: &str) -> Option<String> {
    Some(percent_decode_str(text).decode_utf8().ok()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_ends_where_the_path_begins() {
        for (rest, revision, path) in [
            ("", "main", ""),
            ("/a@1/b%20", "main", "/a@1/b%20"),
            ("@v1.0/a", "v1.0", "/a"),
            ("@my%2Fbranch", "my/branch", ""),
            ("@refs/pr/7", "refs/pr/7", ""),
            ("@refs/convert/parquet/a/b", "refs/convert/parquet", "/a/b"),
        ] {
            let url = HubUrl::parse(&format!("datasets/me/set{rest}")).unwrap();
            assert_eq!(url.dataset, "me/set");
            assert_eq!(url.revision, revision);
            assert_eq!(url.at("c"), format!("hf://datasets/me/set@c{path}"));
        }
    }

    #[test]
    fn a_malformed_url_is_not_repeated() {
        for rest in [
            "SECRET/model",
            "buckets/me/SECRET",
            "datasets/SECRET",
            "datasets/me:SECRET@me/set",
            "datasets/../SECRET",
            "datasets/me/set@/SECRET",
            "datasets/me/set@refs/heads/SECRET",
            "datasets/me/set/a?token=SECRET",
        ] {
            let error = HubUrl::parse(rest).err().expect(rest);
            assert!(!error.message().contains("SECRET"), "{error}");
        }
    }

    #[test]
    fn only_a_plain_url_of_a_dataset_at_the_endpoint_is_the_hubs() {
        let endpoint = Url::parse("https://hub.example").unwrap();
        let of_web = |url: &str| HubUrl::of_web(&Url::parse(url).unwrap(), &endpoint);
        let url = of_web("https://hub.example/datasets/me/set/resolve/main/a%20b").unwrap();
        assert_eq!(url.path, "/a b");
        let pinned = "https://hub.example/datasets/me/set/resolve/c/a%20b";
        assert_eq!(url.at("c"), pinned);
        for url in [
            "https://hub.example.org/datasets/me/set/resolve/main",
            "http://hub.example/datasets/me/set/resolve/main",
            "https://me:pw@hub.example/datasets/me/set/resolve/main",
            "https://hub.example/datasets/me/set/resolve/main?download=true",
            "https://hub.example/me/model/resolve/main",
        ] {
            assert!(of_web(url).is_none(), "{url}");
        }
    }
}
