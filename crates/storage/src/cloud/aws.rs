//! Settings for S3, from where the AWS tools keep them.

use object_store::aws::AmazonS3ConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use super::aws_profile::{check_supported, profile_layer, read_profile};
use super::options::{Layer, Variables, has_any, underlay};
use super::settings::Identity;

const CREDENTIALS: [Key; 6] = [
    Key::AccessKeyId,
    Key::SecretAccessKey,
    Key::Token,
    Key::WebIdentityTokenFile,
    Key::MetadataEndpoint,
    Key::SkipSignature,
];
const KEYS_OR_ROLE: [Key; 3] = [
    Key::AccessKeyId,
    Key::SecretAccessKey,
    Key::WebIdentityTokenFile,
];
const CONTAINER: [Key; 2] = [
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerAuthorizationTokenFile,
];

pub(super) fn gather(options: &Variables, env: &Variables) -> Result<(Layer<Key>, Identity)> {
    let (mut layer, mut from_env) = (simplify(options.layer("")), simplify(env.layer("AWS_")));
    let chosen = options.first(&["aws_profile", "profile"]);
    if chosen.is_some() {
        from_env.retain(|key, _| !CREDENTIALS.contains(key));
    }
    underlay(&mut layer, from_env, &CREDENTIALS[..4]);

    let name = chosen.or(env.first(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]));
    let is_settled = has_any(&layer, &KEYS_OR_ROLE) || layer.contains_key(&Key::SkipSignature);
    match read_profile(name.unwrap_or("default"), env) {
        Ok(Some(profile)) => {
            if !is_settled {
                check_supported(name.unwrap_or("default"), &profile)?;
            }
            underlay(&mut layer, profile_layer(&profile), &CREDENTIALS[..4]);
        }
        Ok(None) if name.is_some() && !is_settled => {
            return Err(Error::usage(format!(
                "there is no AWS profile {}",
                printable(name.unwrap_or_default())
            ))
            .remedy("`aws configure list-profiles` shows those that exist"));
        }
        Err(error) if !is_settled => return Err(error),
        _ => {}
    }
    // Not every store that speaks S3 has the call that deletes many objects.
    layer.entry(Key::DisableBulkDelete).or_insert("true".into());
    if let Some(service) = env.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        layer
            .entry(Key::MetadataEndpoint)
            .or_insert(service.trim_end_matches('/').into());
    }

    let get = |key| layer.get(&key).map(String::as_str);
    if let Some(region) = get(Key::Region).filter(|region| !is_region(region)) {
        return Err(
            Error::usage(format!("{} is not the name of a region", printable(region)))
                .remedy("write one such as us-east-2"),
        );
    }
    let identity = if has_any(&layer, &KEYS_OR_ROLE) || has_any(&layer, &CONTAINER) {
        check_whole(&layer).map(|()| Identity::Given)?
    } else if env.is_on("AWS_EC2_METADATA_DISABLED") {
        Identity::Nobody
    } else {
        Identity::of_machine(get(Key::MetadataEndpoint), get(Key::Endpoint))?
    };
    Ok((layer, identity))
}

/// A region becomes part of a host name, and `object_store` panics if that makes no URL.
pub(super) fn is_region(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// With half of a pair, `object_store` would go on to the metadata service without a word.
fn check_whole(layer: &Layer<Key>) -> Result<()> {
    let pairs = [
        (Key::AccessKeyId, Key::SecretAccessKey),
        (Key::SecretAccessKey, Key::AccessKeyId),
        (Key::WebIdentityTokenFile, Key::RoleArn),
        (
            Key::ContainerAuthorizationTokenFile,
            Key::ContainerCredentialsFullUri,
        ),
    ];
    match pairs
        .iter()
        .find(|(one, other)| layer.contains_key(one) && !layer.contains_key(other))
    {
        Some((one, other)) => Err(Error::usage(format!(
            "{} is set without {}",
            one.as_ref(),
            other.as_ref()
        ))),
        None => Ok(()),
    }
}

/// Leaves one key for each setting, so that a higher source wins whichever of the keys it uses.
fn simplify(mut layer: Layer<Key>) -> Layer<Key> {
    if let Some(endpoint) = layer.remove(&Key::S3Endpoint) {
        layer.insert(Key::Endpoint, endpoint);
    }
    if let Some(region) = layer.remove(&Key::DefaultRegion) {
        layer.entry(Key::Region).or_insert(region);
    }
    layer
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const CONFIG: &str = "[default]\nregion = eu-west-1\n[profile  lab]\nregion=ap-south-1\nservices = own\n\
        [services own]\ns3 =\n  endpoint_url = http://localhost:9\n[profile sso]\nsso_session = x\n";
    const KEYS: &str = "# note\n[default]\naws_access_key_id = D\naws_secret_access_key = d\naws_session_token = t\n\
        [lab]\r\naws_access_key_id=L\r\naws_secret_access_key=l=\r\n";

    fn gathered(options: &[(&str, &str)], env: &[(&str, &str)]) -> Result<Layer<Key>> {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(".aws")).unwrap();
        fs::write(home.path().join(".aws/config"), CONFIG).unwrap();
        fs::write(home.path().join(".aws/credentials"), KEYS).unwrap();
        let env = env
            .iter()
            .copied()
            .chain([("HOME", home.path().to_str().unwrap())])
            .collect();
        gather(&options.iter().copied().collect(), &env).map(|(layer, _)| layer)
    }

    #[test]
    fn a_profile_gives_keys_region_and_endpoint() {
        let layer = gathered(&[], &[("AWS_PROFILE", "lab")]).unwrap();
        let found = [
            Key::AccessKeyId,
            Key::SecretAccessKey,
            Key::Region,
            Key::Endpoint,
        ]
        .map(|key| &layer[&key]);
        assert_eq!(found, ["L", "l=", "ap-south-1", "http://localhost:9"]);
    }

    #[test]
    fn credentials_come_whole_from_the_highest_source() {
        let env = [
            ("AWS_ACCESS_KEY_ID", "E"),
            ("AWS_SECRET_ACCESS_KEY", "e"),
            ("AWS_ENDPOINT_URL_S3", "http://e"),
        ];
        let layer = gathered(&[("endpoint", "http://o")], &env).unwrap();
        assert_eq!(
            [Key::AccessKeyId, Key::Region, Key::Endpoint].map(|key| &layer[&key]),
            ["E", "eu-west-1", "http://o"]
        );
        assert!(!layer.contains_key(&Key::Token));
        assert_eq!(
            gathered(&[("profile", "lab")], &env).unwrap()[&Key::AccessKeyId],
            "L"
        );
    }

    #[test]
    fn a_profile_that_cannot_serve_is_an_error() {
        assert!(
            gathered(&[("profile", "nope")], &[])
                .unwrap_err()
                .message()
                .contains("no AWS profile nope")
        );
        assert!(
            gathered(&[("profile", "sso")], &[])
                .unwrap_err()
                .message()
                .contains("export-credentials")
        );
    }
}
