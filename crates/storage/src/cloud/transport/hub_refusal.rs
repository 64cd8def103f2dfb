//! What the Hugging Face Hub's refusals mean to the user.
//!
//! Each would strike every file. So none has a kind that stands for one file which is missing or
//! may be skipped.

use shardpack_runtime::{Error, ErrorExt};

use crate::cloud::config::{HubConfig, HubToken};
use crate::errors::storage_error;

const SIGN_IN: &str = "run `hf auth login`, or set HF_TOKEN";

pub(super) fn is_hubs_code(code: &str) -> bool {
    matches!(
        code,
        "EntryNotFound" | "GatedRepo" | "RepoNotFound" | "RevisionNotFound"
    )
}

/// `None` if the hub means what any server would. `answer` is what it said, safe to print.
pub(super) fn explain(hub: &HubConfig, status: u16, code: &str, answer: &str) -> Option<Error> {
    let dataset = &hub.url.dataset;
    let origin = hub.endpoint.origin().ascii_serialization();
    let page = format!("{origin}/datasets/{dataset}");
    let error = match (status, code) {
        (_, "RevisionNotFound") => {
            let revision = hub.pinned().map_or(&hub.url.revision, |it| &it.commit);
            let cause = format!("the dataset {dataset} has no revision {revision}");
            let remedy = format!("write a branch, a tag or a commit that {page} shows");
            return Some(Error::usage(cause).remedy(remedy));
        }
        (_, "GatedRepo") => storage_error(format!("the dataset {dataset} is gated: {answer}"))
            .remedy(format!("ask for access at {page}")),
        (401, _) | (_, "RepoNotFound") => storage_error(format!(
            "the dataset {dataset} is private or does not exist"
        ))
        .remedy("check its name"),
        (403, _) => storage_error(format!("access was denied: {answer}")),
        _ => return None,
    };
    Some(error.remedy(about_token(&hub.token, status)))
}

/// A 401 is final only once the token has been tried.
fn about_token(token: &HubToken, status: u16) -> String {
    match (token, token.read()) {
        (HubToken::Off, _) => "no token was sent, since skip_signature or \
            HF_HUB_DISABLE_IMPLICIT_TOKEN is set or there is no home folder"
            .into(),
        (_, None) => format!("no token could be read from HF_TOKEN or {token}, so {SIGN_IN}"),
        _ if status == 401 => format!("the hub refused the token from {token}, so {SIGN_IN} anew"),
        _ => format!("check that the token from {token} may read it"),
    }
}

/// The server that the hub redirects to has refused a link that was new.
pub(crate) fn link_refused(answer: &str) -> Error {
    storage_error(format!("the hub's link to the file was refused: {answer}"))
        .remedy("check that a proxy or firewall allows the hub's file servers, or try again later")
}
