//! The identities that come with the place where we run: a container's and an instance's.

use object_store::aws::AmazonS3ConfigKey as Key;
use reqwest::Url;
use shardpack_runtime::Result;

use super::profile::Profile;
use crate::cloud::config::identity::{is_loopback, metadata_service};
use crate::cloud::config::location::parse_endpoint;
use crate::cloud::config::variables::{Config, Variables, is_true, value_of};
use crate::cloud::sign_in::aws::{Authorization, Container, Instance};

const ECS_AGENT: &str = "169.254.170.2";
/// The agents of ECS and EKS. Beside this machine, only they get a token over plain HTTP.
const AGENTS: [&str; 3] = [ECS_AGENT, "169.254.170.23", "[fd00:ec2::23]"];
const IPV6_METADATA_SERVICE: &str = "http://[fd00:ec2::254]";

pub(super) fn container(
    config: &Config<Key>,
    options: &Variables,
    env: &Variables,
) -> Option<Container> {
    let text = match value_of(config, Key::ContainerCredentialsRelativeUri) {
        Some(path) => format!("http://{ECS_AGENT}/{}", path.trim_start_matches('/')),
        None => value_of(config, Key::ContainerCredentialsFullUri)?.into(),
    };
    let url = parse_endpoint(&text).ok();
    let is_local = url.as_ref().is_some_and(is_agent);
    let in_options = options.config::<Key>("");
    let is_chosen = in_options.contains_key(&Key::ContainerCredentialsFullUri);
    let url = match url {
        Some(url) if is_local || is_chosen || url.scheme() == "https" => Ok(url),
        Some(_) => Err(
            "AWS_CONTAINER_CREDENTIALS_FULL_URI is plain http to another machine; use \
             https, or give it as the storage option container_credentials_full_uri"
                .into(),
        ),
        None => Err("AWS_CONTAINER_CREDENTIALS_FULL_URI is not a URL".into()),
    };
    let file = value_of(config, Key::ContainerAuthorizationTokenFile);
    let authorization = match (file, env.get("AWS_CONTAINER_AUTHORIZATION_TOKEN")) {
        (Some(path), _) => Some(Authorization::File(path.into())),
        (None, Some(token)) => Some(Authorization::Token(token.into())),
        (None, None) => None,
    };
    Some(Container {
        url,
        is_local,
        authorization,
    })
}

fn is_agent(url: &Url) -> bool {
    is_loopback(url) || AGENTS.contains(&url.host_str().unwrap_or_default())
}

/// `store` is the endpoint that would be shown the instance's keys.
pub(super) fn instance(
    config: &Config<Key>,
    env: &Variables,
    profile: &Profile,
    store: Option<&str>,
) -> Result<Option<Instance>> {
    if env.is_on("AWS_EC2_METADATA_DISABLED") {
        return Ok(None);
    }
    let named = value_of(config, Key::MetadataEndpoint)
        .or(profile.setting(env, "ec2_metadata_service_endpoint"));
    let Some(mut service) = metadata_service(named, store)? else {
        return Ok(None);
    };
    let mode = profile.setting(env, "ec2_metadata_service_endpoint_mode");
    if named.is_none() && mode.is_some_and(|mode| mode.eq_ignore_ascii_case("ipv6")) {
        service = parse_endpoint(IPV6_METADATA_SERVICE)?;
    }
    let allows_v1 = match value_of(config, Key::ImdsV1Fallback) {
        Some(value) => is_true(value),
        None => !profile.is_on(env, "ec2_metadata_v1_disabled"),
    };
    Ok(Some(Instance { service, allows_v1 }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url_for(env: &[(&str, &str)]) -> Option<String> {
        let env: Variables = env.iter().copied().collect();
        let found = container(&env.config("AWS_"), &Variables::default(), &env).unwrap();
        found.url.ok().map(String::from)
    }

    #[test]
    fn plain_http_is_only_for_this_machine_and_the_agents() {
        for (url, is_allowed) in [
            ("http://127.0.0.2:8/a", true),
            ("http://localhost/a", true),
            ("http://[::1]/a", true),
            ("http://169.254.170.23/a", true),
            ("http://[fd00:ec2::23]/a", true),
            ("https://keys.test/a", true),
            ("http://keys.test/a", false),
            ("http://localhost.keys.test/a", false),
            ("keys", false),
        ] {
            let found = url_for(&[("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)]);
            assert_eq!(found.as_deref(), is_allowed.then_some(url));
        }
    }

    #[test]
    fn a_relative_uri_comes_first_and_stays_on_the_agent() {
        for (path, expected) in [("/v2/a?b", "/v2/a?b"), ("@keys.test/a", "/@keys.test/a")] {
            let found = url_for(&[
                ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", path),
                ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "https://keys.test"),
            ]);
            assert_eq!(found.unwrap(), format!("http://169.254.170.2{expected}"));
        }
    }
}
