//! Opens a location that a file in a store has named. That file may be somebody else's.

use shardpack_runtime::{Error, ErrorExt, Result, printable};

use super::Store;
use crate::url;

impl Store {
    pub(super) fn open_named(&self, location: &str) -> Result<Self> {
        let home = self.location.to_string_lossy();
        let plain = url::plain_path(location.as_ref())?;
        if cfg!(windows) {
            let endpoint = self.options.get("endpoint");
            check_share(&plain.to_string_lossy(), &home, endpoint)?;
        }
        let allowed = url::options_for_named(location, &home, &self.options)?;
        Ok(Self {
            // The user's own locations, such as an output, are opened with these.
            options: self.options.clone(),
            ..Self::with_options(plain, &allowed)?
        })
    }
}

/// Windows signs in as the user, unasked, to any server whose share is opened.
fn check_share(path: &str, home: &str, endpoint: Option<&str>) -> Result<()> {
    let Some(server) = server_of(path) else {
        return Ok(());
    };
    let configured = endpoint.and_then(|url| server_of(url.strip_prefix("file:")?));
    if [server_of(home), configured].contains(&Some(server.clone())) {
        return Ok(());
    }
    let server = printable(server);
    let cause = format!("the shards lie on {server}, to which Windows would sign in as you");
    Err(Error::usage(cause).remedy(format!(
        "if you trust it, set the storage option endpoint=file://{server}"
    )))
}

/// The server that a Windows path leads to. A device's path that may lead anywhere stands for
/// itself.
fn server_of(path: &str) -> Option<String> {
    let path = path.replace('\\', "/").to_lowercase();
    let devices = ["//?/", "//./", "/??/"];
    let below = match devices.iter().find_map(|start| path.strip_prefix(start)) {
        None => path.strip_prefix("//")?,
        Some(device) if device.split('/').any(|part| part == "..") => return Some(path),
        Some(device) if url::starts_with_drive(device.as_bytes()) => return None,
        Some(device) => match device.strip_prefix("unc/") {
            Some(share) => share,
            None => return Some(path),
        },
    };
    below.split('/').next().map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_opened_only_on_the_manifests_server_or_the_endpoint() {
        let check = |path| check_share(path, r"\\Home\a\index", Some("file://own"));
        for path in [
            r"C:\a",
            r"\\?\C:\a",
            "/data/a",
            "s3://bkt/a",
            r"\\home\b",
            r"\\?\UNC\home\b",
            "//own/b",
        ] {
            assert!(check(path).is_ok(), "{path}");
        }
        for path in [
            r"\\other\b",
            r"/\other/b",
            r"\\home@8080\b",
            r"\\?\UNC\other\b",
            r"\??\UNC\other\b",
            r"\\.\C:\..\UNC\other\b",
            "//?/UNC/home/../other/b",
            r"\\?\GLOBALROOT\Device\Mup\other\b",
        ] {
            assert!(check(path).is_err(), "{path}");
        }
    }
}
