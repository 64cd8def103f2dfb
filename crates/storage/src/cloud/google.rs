//! Settings for Google Cloud Storage, from where Google's tools keep them.

use object_store::gcp::GoogleConfigKey as Key;
use shardpack_runtime::Result;

use super::options::{Layer, Variables, has_any, underlay};
use super::settings::Identity;

const CREDENTIALS: [Key; 4] = [
    Key::ServiceAccount,
    Key::ServiceAccountKey,
    Key::ApplicationCredentials,
    Key::BearerToken,
];
const LOGIN_FILE: &str = "application_default_credentials.json";

pub(super) fn gather(options: &Variables, env: &Variables) -> Result<(Layer<Key>, Identity)> {
    let mut layer = options.layer("");
    underlay(&mut layer, env.layer("GOOGLE_"), &CREDENTIALS);
    let with_scheme = |host: &str| {
        if host.contains("://") {
            host.into()
        } else {
            format!("http://{host}")
        }
    };
    let emulator = env.get("STORAGE_EMULATOR_HOST").map(with_scheme);
    if let Some(emulator) = &emulator {
        layer
            .entry(Key::BaseUrl)
            .or_insert(emulator.trim_end_matches('/').into());
    }
    if !has_any(&layer, &CREDENTIALS) && emulator.is_none() {
        let named = env.get("CLOUDSDK_CONFIG").map(Into::into);
        let on_windows = env
            .get("APPDATA")
            .map(|folder| std::path::Path::new(folder).join("gcloud"));
        let folder = named
            .or(on_windows)
            .or_else(|| env.in_home(".config/gcloud"));
        let login = folder
            .map(|folder| folder.join(LOGIN_FILE))
            .filter(|file| file.exists());
        layer.extend(login.map(|file| {
            (
                Key::ApplicationCredentials,
                file.to_string_lossy().into_owned(),
            )
        }));
    }
    let identity = if has_any(&layer, &CREDENTIALS) {
        Identity::Given
    } else if env.is_on("NO_GCE_CHECK") {
        Identity::Nobody
    } else {
        let service = env
            .first(&["GCE_METADATA_HOST", "GCE_METADATA_ROOT"])
            .map(with_scheme);
        Identity::of_machine(
            service.as_deref(),
            layer.get(&Key::BaseUrl).map(String::as_str),
        )?
    };
    Ok((layer, identity))
}
