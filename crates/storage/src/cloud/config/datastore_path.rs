//! `azureml://` paths taken apart.

use shardpack_runtime::{Error, ErrorExt, Result};

pub(super) struct DatastorePath<'a> {
    /// A short path leaves it to the environment.
    pub(super) workspace: Option<Workspace>,
    pub(super) datastore: &'a str,
    /// The folder within the datastore's container.
    pub(super) path: &'a str,
}

/// An Azure ML workspace, by its path at the Resource Manager.
#[derive(Clone)]
pub(super) struct Workspace(pub(super) String);

impl Workspace {
    pub(super) fn new(subscription: &str, group: &str, name: &str) -> Result<Self> {
        // These become parts of a URL that gets the user's token.
        let is_allowed = |c: char| c.is_alphanumeric() || "-_.()".contains(c);
        for part in [subscription, group, name] {
            if part.is_empty() || part.ends_with('.') || !part.chars().all(is_allowed) {
                let cause =
                    "the subscription, the resource group or the workspace is no valid name";
                return Err(Error::usage(cause));
            }
        }
        Ok(Self(format!(
            "/subscriptions/{subscription}/resourceGroups/{group}\
             /providers/Microsoft.MachineLearningServices/workspaces/{name}"
        )))
    }
}

impl<'a> DatastorePath<'a> {
    /// `rest` is what follows `azureml://`.
    pub(super) fn parse(mut rest: &'a str) -> Result<Self> {
        let mut workspace = None;
        if let Some(subscription) = take(&mut rest, "subscriptions") {
            let group = take(&mut rest, "resourcegroups").ok_or_else(no_datastore_path)?;
            // A path that was made from the workspace's resource id has this part too.
            take(&mut rest, "providers");
            let name = take(&mut rest, "workspaces").ok_or_else(no_datastore_path)?;
            workspace = Some(Workspace::new(subscription, group, name)?);
        }
        let datastore = take(&mut rest, "datastores").ok_or_else(no_datastore_path)?;
        match rest.split_once('/').unwrap_or((rest, "")) {
            ("paths", path) => Ok(Self {
                workspace,
                datastore,
                path,
            }),
            _ => Err(no_datastore_path()),
        }
    }
}

/// Takes `LABEL/VALUE/` from the start of `rest`, if it is there, and gives the value.
fn take<'a>(rest: &mut &'a str, label: &str) -> Option<&'a str> {
    let (found, after_label) = rest.split_once('/')?;
    let (value, after_value) = after_label.split_once('/')?;
    if !found.eq_ignore_ascii_case(label) {
        return None;
    }
    *rest = after_value;
    Some(value)
}

fn no_datastore_path() -> Error {
    Error::usage("the azureml:// URL is no path in a datastore").remedy(
        "write it as azureml://[subscriptions/ID/resourcegroups/GROUP/workspaces/NAME/]\
         datastores/NAME/paths/PATH, or have the job mount it and pass the path of the mount",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_and_short_paths_name_a_datastore_and_a_folder() {
        let provider = "providers/Microsoft.MachineLearningServices";
        let expected = format!("/subscriptions/s/resourceGroups/g(1)/{provider}/workspaces/w");
        for start in [
            "subscriptions/s/resourcegroups/g(1)/workspaces/w",
            &expected[1..],
        ] {
            let text = format!("{start}/datastores/d/paths/a/paths/b c");
            let found = DatastorePath::parse(&text).unwrap();
            assert_eq!(found.workspace.unwrap().0, expected);
            assert_eq!((found.datastore, found.path), ("d", "a/paths/b c"));
        }
        for text in ["datastores/d/paths", "datastores/d/paths/"] {
            let found = DatastorePath::parse(text).unwrap();
            assert!(found.workspace.is_none() && found.path.is_empty());
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "datastores/d",
            "datastores/d/a",
            "jobs/j/outputs/o/paths/a",
            "registries/r/data/d/versions/1",
            "subscriptions/s/workspaces/w/datastores/d/paths/a",
            "subscriptions/../resourcegroups/g/workspaces/w/datastores/d/paths/a",
            "subscriptions/s/resourcegroups/g#/workspaces/w/datastores/d/paths/a",
        ] {
            assert!(DatastorePath::parse(text).is_err(), "{text}");
        }
    }
}
