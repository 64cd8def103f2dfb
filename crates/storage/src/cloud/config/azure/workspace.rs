//! The Azure ML workspace that a datastore belongs to, and the cloud that it is in.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use shardpack_runtime::{Error, ErrorExt, Result, printable, to_text};

use crate::cloud::config::datastore_path::Workspace;
use crate::cloud::config::location::parse_endpoint;
use crate::cloud::config::variables::Variables;

/// The Resource Manager of each cloud, by the cloud's name.
const MANAGERS: [(&str, &str); 3] = [
    ("AzureCloud", "https://management.azure.com"),
    ("AzureChinaCloud", "https://management.chinacloudapi.cn"),
    ("AzureUSGovernment", "https://management.usgovcloudapi.net"),
];
/// What Azure ML sets in a job.
const JOB_VARIABLES: [&str; 3] = [
    "AZUREML_ARM_SUBSCRIPTION",
    "AZUREML_ARM_RESOURCEGROUP",
    "AZUREML_ARM_WORKSPACE_NAME",
];
/// Where its SDK looks for the file that the portal offers, below each folder up to the root.
const CONFIG_FILES: [&str; 3] = [
    ".azureml/config.json",
    "aml_config/config.json",
    "config.json",
];

#[derive(Deserialize)]
struct ConfigFile {
    subscription_id: String,
    resource_group: String,
    workspace_name: String,
}

/// The origin of the Resource Manager.
pub(super) fn manager(env: &Variables) -> Result<String> {
    let cloud = env.get("AZUREML_CURRENT_CLOUD");
    for (name, manager) in MANAGERS {
        if cloud.is_some_and(|cloud| cloud.eq_ignore_ascii_case(name)) {
            return Ok(manager.into());
        }
    }
    // A Resource Manager serves this list of clouds itself.
    if let Some(url) = env.get("ARM_CLOUD_METADATA_URL") {
        return Ok(parse_endpoint(url)?.origin().ascii_serialization());
    }
    if cloud.is_some() {
        return Err(Error::usage("AZUREML_CURRENT_CLOUD names no known cloud").remedy(
            "write AzureCloud, AzureChinaCloud or AzureUSGovernment, or set ARM_CLOUD_METADATA_URL",
        ));
    }
    Ok(MANAGERS[0].1.into())
}

/// The workspace that a short path means.
pub(super) fn current(env: &Variables) -> Result<Workspace> {
    if let [Some(subscription), Some(group), Some(name)] = JOB_VARIABLES.map(|name| env.get(name)) {
        return Workspace::new(subscription, group, name);
    }
    let here = std::env::current_dir().unwrap_or_default();
    let Some((path, file)) = find_config_file(&here) else {
        return Err(Error::usage("its workspace is not known").remedy(
            "write it as azureml://subscriptions/ID/resourcegroups/GROUP/workspaces/NAME/\
             datastores/NAME/paths/PATH, or put the workspace's config.json in this folder",
        ));
    };
    Workspace::new(
        &file.subscription_id,
        &file.resource_group,
        &file.workspace_name,
    )
    .map_err(|error| error.at(printable(path.as_os_str().as_encoded_bytes())))
}

/// Models and many tools have a `config.json` too, and those are passed over.
fn find_config_file(start: &Path) -> Option<(PathBuf, ConfigFile)> {
    for name in CONFIG_FILES {
        for folder in start.ancestors() {
            let path = folder.join(name);
            if path.is_file()
                && let Ok(bytes) = std::fs::read(&path)
                && let Ok(file) = serde_json::from_str(&to_text(&bytes))
            {
                return Some((path, file));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_cloud_wins_over_the_metadata_url() {
        let of = |cloud, url| {
            let pairs = [
                ("AZUREML_CURRENT_CLOUD", cloud),
                ("ARM_CLOUD_METADATA_URL", url),
            ];
            manager(&Variables::from_iter(pairs))
        };
        let url = "https://arm.example:8/metadata/endpoints?api-version=1";
        assert_eq!(of("", "").unwrap(), "https://management.azure.com");
        assert_eq!(of("AzureChinaCloud", url).unwrap(), MANAGERS[1].1);
        assert_eq!(of("Private", url).unwrap(), "https://arm.example:8");
        assert!(of("Private", "").is_err());
    }
}
