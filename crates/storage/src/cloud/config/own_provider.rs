//! Puts the caller's own credential provider in the place of every other way to sign in.

use super::identity::Identity;
use super::settings::{Provider, Settings};
use super::variables::is_true;
use crate::StorageOptions;
use crate::cloud::sign_in::ProviderSource;

/// A web server gets nothing from it, since one provider serves both ends of a copy.
pub(crate) fn use_own_provider(settings: &mut Settings, options: &StorageOptions) {
    let Some(provider) = &options.provider else {
        return;
    };
    for (key, value) in options.iter() {
        if key.to_ascii_lowercase().ends_with("skip_signature") && is_true(value) {
            return;
        }
    }
    let read = match settings.provider {
        Provider::S3(_) => ProviderSource::for_s3,
        Provider::Azure(_) => ProviderSource::for_azure,
        Provider::Google(_) => ProviderSource::for_google,
        Provider::Web(_) | Provider::Hub(_) => return,
    };
    let source = ProviderSource::new(provider, read, settings.retry_timeout);
    settings.identity = Identity::chain(vec![Box::new(source)], true);
}
