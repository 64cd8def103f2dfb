//! The parsers of URLs, sizes and the clouds' settings.

use shardpack_runtime::parse_size;
use shardpack_storage::{StorageOptions, Store, StoreExt};

/// The first line is a URL, and the rest an AWS profile or an Azure connection string. Making a
/// store sends no request.
pub(crate) fn location(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (url, setting) = text.split_once('\n').unwrap_or((&text, ""));
    if let Some(path) = std::env::var_os("SHARDPACK_FUZZ_PROFILE") {
        std::fs::write(path, setting).unwrap();
    }
    let options = if url.starts_with("az") && !setting.is_empty() {
        StorageOptions::from_iter([("connection_string", setting)])
    } else {
        StorageOptions::default()
    };
    let _ = parse_size(url);
    let _ = Store::of_file(url, &options);
    if let Ok(store) = Store::with_options(url, &options) {
        assert!(!store.to_string().contains(char::is_control));
    }
}
