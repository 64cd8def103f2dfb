//! Settings for S3, from where the AWS tools keep them.

mod profile;

use object_store::aws::AmazonS3ConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use self::profile::Profile;
use super::identity::Identity;
use super::variables::{Config, Variables, fill_gaps, has_any, value_of};

const CREDENTIALS: [Key; 4] = [
    Key::AccessKeyId,
    Key::SecretAccessKey,
    Key::Token,
    Key::WebIdentityTokenFile,
];
/// With the credentials, what the environment may say about who we are.
const OTHER_IDENTITIES: [Key; 2] = [Key::MetadataEndpoint, Key::SkipSignature];
const KEYS_OR_ROLE: [Key; 3] = [
    Key::AccessKeyId,
    Key::SecretAccessKey,
    Key::WebIdentityTokenFile,
];
const CONTAINER: [Key; 2] = [
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerAuthorizationTokenFile,
];

pub(super) fn gather(options: &Variables, env: &Variables) -> Result<(Config<Key>, Identity)> {
    let mut config = without_synonyms(options.config(""));
    let mut from_env = without_synonyms(env.config("AWS_"));
    let chosen_profile = options.first(&["aws_profile", "profile"]);
    if chosen_profile.is_some() {
        from_env.retain(|key, _| !CREDENTIALS.contains(key) && !OTHER_IDENTITIES.contains(key));
    }
    fill_gaps(&mut config, from_env, &CREDENTIALS);
    let profile = chosen_profile.or(env.first(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]));
    add_profile(&mut config, profile, env)?;

    // Not every store that speaks S3 has the call that deletes many objects.
    config
        .entry(Key::DisableBulkDelete)
        .or_insert("true".into());
    if let Some(service) = env.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        let service = service.trim_end_matches('/').into();
        config.entry(Key::MetadataEndpoint).or_insert(service);
    }
    if let Some(region) = config.get(&Key::Region)
        && !is_region(region)
    {
        let cause = format!("{} is not the name of a region", printable(region));
        return Err(Error::usage(cause).remedy("write one such as us-east-2"));
    }
    let identity = identity(&config, env)?;
    Ok((config, identity))
}

pub(super) fn endpoint(config: &Config<Key>) -> &str {
    value_of(config, Key::Endpoint).unwrap_or("https://s3.amazonaws.com")
}

/// Fills the gaps from the named profile, or from the default one. What is wrong with a profile
/// counts only if the credentials have to come from it.
fn add_profile(config: &mut Config<Key>, name: Option<&str>, env: &Variables) -> Result<()> {
    let is_needed = !has_any(config, &KEYS_OR_ROLE) && !config.contains_key(&Key::SkipSignature);
    match Profile::read(name.unwrap_or("default"), env) {
        Ok(Some(profile)) => {
            if is_needed {
                profile.check_supported()?;
            }
            fill_gaps(config, profile.config(), &CREDENTIALS);
        }
        Ok(None) => {
            if is_needed && let Some(name) = name {
                let cause = format!("there is no AWS profile {}", printable(name));
                return Err(Error::usage(cause)
                    .remedy("`aws configure list-profiles` shows those that exist"));
            }
        }
        Err(error) if is_needed => return Err(error),
        Err(_) => {}
    }
    Ok(())
}

fn identity(config: &Config<Key>, env: &Variables) -> Result<Identity> {
    if has_any(config, &KEYS_OR_ROLE) || has_any(config, &CONTAINER) {
        check_pairs(config)?;
        return Ok(Identity::Configured);
    }
    if env.is_on("AWS_EC2_METADATA_DISABLED") {
        return Ok(Identity::Anonymous);
    }
    let service = value_of(config, Key::MetadataEndpoint);
    Identity::of_machine(service, value_of(config, Key::Endpoint))
}

/// A region becomes part of a host name, and `object_store` panics if that makes no URL.
pub(crate) fn is_region(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !name.is_empty() && name.chars().all(is_allowed)
}

/// With half of a pair, `object_store` would go on to the metadata service without a word.
fn check_pairs(config: &Config<Key>) -> Result<()> {
    let pairs = [
        (Key::AccessKeyId, Key::SecretAccessKey),
        (Key::SecretAccessKey, Key::AccessKeyId),
        (Key::WebIdentityTokenFile, Key::RoleArn),
        (
            Key::ContainerAuthorizationTokenFile,
            Key::ContainerCredentialsFullUri,
        ),
    ];
    for (one, other) in pairs {
        if config.contains_key(&one) && !config.contains_key(&other) {
            let cause = format!("{} is set without {}", one.as_ref(), other.as_ref());
            return Err(Error::usage(cause));
        }
    }
    Ok(())
}

/// Leaves one key for each setting, so that a higher source wins whichever of the keys it uses.
fn without_synonyms(mut config: Config<Key>) -> Config<Key> {
    if let Some(endpoint) = config.remove(&Key::S3Endpoint) {
        config.insert(Key::Endpoint, endpoint);
    }
    if let Some(region) = config.remove(&Key::DefaultRegion) {
        config.entry(Key::Region).or_insert(region);
    }
    config
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const CONFIG: &str = "[default]\nregion = eu-west-1\n\
        [profile  lab]\nregion=ap-south-1\nservices = own\n\
        [services own]\ns3 =\n  endpoint_url = http://localhost:9\n\
        [profile sso]\nsso_session = x\n";
    const KEYS: &str = "# note\n\
        [default]\naws_access_key_id = D\naws_secret_access_key = d\naws_session_token = t\n\
        [lab]\r\naws_access_key_id=L\r\naws_secret_access_key=l=\r\n";

    fn gathered(options: &[(&str, &str)], env: &[(&str, &str)]) -> Result<Config<Key>> {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(".aws")).unwrap();
        fs::write(home.path().join(".aws/config"), CONFIG).unwrap();
        fs::write(home.path().join(".aws/credentials"), KEYS).unwrap();
        let home = ("HOME", home.path().to_str().unwrap());
        let env = env.iter().copied().chain([home]).collect();
        gather(&options.iter().copied().collect(), &env).map(|(config, _)| config)
    }

    #[test]
    fn a_profile_gives_keys_region_and_endpoint() {
        let config = gathered(&[], &[("AWS_PROFILE", "lab")]).unwrap();
        let found = [
            Key::AccessKeyId,
            Key::SecretAccessKey,
            Key::Region,
            Key::Endpoint,
        ]
        .map(|key| &config[&key]);
        assert_eq!(found, ["L", "l=", "ap-south-1", "http://localhost:9"]);
    }

    #[test]
    fn credentials_come_whole_from_the_highest_source() {
        let env = [
            ("AWS_ACCESS_KEY_ID", "E"),
            ("AWS_SECRET_ACCESS_KEY", "e"),
            ("AWS_ENDPOINT_URL_S3", "http://e"),
        ];
        let config = gathered(&[("endpoint", "http://o")], &env).unwrap();
        assert_eq!(
            [Key::AccessKeyId, Key::Region, Key::Endpoint].map(|key| &config[&key]),
            ["E", "eu-west-1", "http://o"]
        );
        assert!(!config.contains_key(&Key::Token));
        assert_eq!(
            gathered(&[("profile", "lab")], &env).unwrap()[&Key::AccessKeyId],
            "L"
        );
    }

    #[test]
    fn a_profile_that_cannot_serve_is_an_error() {
        let message = |profile| {
            gathered(&[("profile", profile)], &[])
                .unwrap_err()
                .message()
        };
        assert!(message("nope").contains("no AWS profile nope"));
        assert!(message("sso").contains("export-credentials"));
    }
}
