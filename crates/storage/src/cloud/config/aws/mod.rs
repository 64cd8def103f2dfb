//! Settings for S3, from where the AWS tools keep them.

mod hosts;
mod machine;
mod profile;
mod search;

use std::path::PathBuf;

use object_store::aws::AmazonS3ConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use self::profile::{Profile, Profiles};
use self::search::{Found, Search, half_a_pair};
use super::identity::Identity;
use super::variables::{Config, Variables, fill_gaps, has_any, is_true, value_of};

pub(super) use self::hosts::{endpoint, is_bucket_endpoint};
pub(crate) use self::hosts::{is_region, partition_endpoint};

const CREDENTIALS: [Key; 4] = [
    Key::AccessKeyId,
    Key::SecretAccessKey,
    Key::Token,
    Key::WebIdentityTokenFile,
];
/// With the credentials, what the environment may say about who we are.
const OTHER_IDENTITIES: [Key; 4] = [
    Key::MetadataEndpoint,
    Key::SkipSignature,
    Key::RoleArn,
    Key::RoleSessionName,
];
const KEYS_OR_ROLE: [Key; 3] = [
    Key::AccessKeyId,
    Key::SecretAccessKey,
    Key::WebIdentityTokenFile,
];
const PROFILE_OPTIONS: [&str; 2] = ["aws_profile", "profile"];

pub(super) fn gather(
    bucket: &str,
    options: &Variables,
    env: &Variables,
) -> Result<(Config<Key>, Identity)> {
    let mut config = without_synonyms(options.config(""));
    let mut from_env = config_of_environment(options, env);
    let (profiles, profile) = match read_profile(options, env) {
        Ok(found) => found,
        // What is wrong with a profile counts only if the credentials have to come from it.
        Err(_) if says_who_we_are(&config) || says_who_we_are(&from_env) => Default::default(),
        Err(error) => return Err(error),
    };
    let mut from_profile = profile.config();
    if profile.ignores_endpoints(env) {
        from_env.retain(|key, _| !matches!(key, Key::Endpoint | Key::StsEndpoint));
        from_profile.remove(&Key::Endpoint);
    }
    fill_gaps(&mut config, from_env, &CREDENTIALS);
    fill_gaps(&mut config, from_profile, &CREDENTIALS);
    // Not every store that speaks S3 has the call that deletes many objects.
    config
        .entry(Key::DisableBulkDelete)
        .or_insert("true".into());
    hosts::check_region(hosts::region(&config))?;

    let identity = identity(&mut config, options, env, &profiles, &profile)?;
    hosts::choose_addressing(&mut config, bucket, profile.get("s3.addressing_style"))?;
    Ok((config, identity))
}

/// The certificates that the AWS tools are told to trust.
pub(super) fn ca_bundle(options: &Variables, env: &Variables) -> Option<PathBuf> {
    let (_, profile) = read_profile(options, env).unwrap_or_default();
    let path = profile.setting(env, "ca_bundle")?;
    Some(profile::expand_home(path, env))
}

/// A profile that the options name switches off the environment's identity.
fn config_of_environment(options: &Variables, env: &Variables) -> Config<Key> {
    let mut config = without_synonyms(env.config("AWS_"));
    if let Some(token) = env.get("AWS_SECURITY_TOKEN") {
        config.entry(Key::Token).or_insert(token.into());
    }
    if options.first(&PROFILE_OPTIONS).is_some() {
        config.retain(|key, _| !CREDENTIALS.contains(key) && !OTHER_IDENTITIES.contains(key));
    }
    config
}

fn says_who_we_are(config: &Config<Key>) -> bool {
    has_any(config, &KEYS_OR_ROLE) || config.contains_key(&Key::SkipSignature)
}

/// All profiles, and the one that is named or else the default one.
fn read_profile(options: &Variables, env: &Variables) -> Result<(Profiles, Profile)> {
    let profiles = Profiles::read(env)?;
    let in_env = env.first(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]);
    let profile = match options.first(&PROFILE_OPTIONS).or(in_env) {
        Some(name) => profiles.get(name).ok_or_else(|| {
            Error::usage(format!("there is no AWS profile {}", printable(name)))
                .remedy("`aws configure list-profiles` shows those that exist")
        })?,
        None => profiles.get("default").unwrap_or_default(),
    };
    Ok((profiles, profile))
}

/// Keys that never change go into `config`.
fn identity(
    config: &mut Config<Key>,
    options: &Variables,
    env: &Variables,
    profiles: &Profiles,
    profile: &Profile,
) -> Result<Identity> {
    if value_of(config, Key::SkipSignature).is_some_and(is_true) {
        return Ok(Identity::Anonymous);
    }
    let (id, secret) = (Key::AccessKeyId, Key::SecretAccessKey);
    match (config.contains_key(&id), config.contains_key(&secret)) {
        (true, true) => return Ok(Identity::Configured),
        (true, false) => return Err(half_a_pair(id, secret)),
        (false, true) => return Err(half_a_pair(secret, id)),
        (false, false) => {}
    }
    let search = Search {
        config,
        options,
        env,
        profiles,
        profile,
    };
    let keys = match search.run()? {
        Found::Identity(identity) => return Ok(identity),
        Found::Keys(keys) => keys,
    };
    config.insert(id, keys.access_key_id);
    config.insert(secret, keys.secret_access_key);
    match keys.session_token {
        Some(token) => config.insert(Key::Token, token),
        None => config.remove(&Key::Token),
    };
    Ok(Identity::Configured)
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
        [profile sso]\nsso_session = x\nsso_role_name = r\n";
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
        gather("b", &options.iter().copied().collect(), &env).map(|(config, _)| config)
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
        assert!(message("sso").contains("sso-session x, which is missing"));
    }

    #[test]
    fn the_variable_for_a_ca_bundle_wins_over_the_profile() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("config"), "[default]\nca_bundle = ~/a.pem").unwrap();
        let found = |variable| {
            let env = Variables::from_iter([
                ("HOME", home.path().to_str().unwrap()),
                ("AWS_CONFIG_FILE", "~/config"),
                ("AWS_CA_BUNDLE", variable),
            ]);
            ca_bundle(&Variables::default(), &env).unwrap()
        };
        assert_eq!(found(""), home.path().join("a.pem"));
        assert_eq!(found("b.pem"), PathBuf::from("b.pem"));
    }
}
