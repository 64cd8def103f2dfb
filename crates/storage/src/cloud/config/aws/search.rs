//! Picks the way to sign in that the settings describe, in the order of the AWS tools.

use object_store::aws::AmazonS3ConfigKey as Key;
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use super::profile::{Profile, Profiles};
use super::{hosts, machine};
use crate::cloud::config::identity::Identity;
use crate::cloud::config::location::parse_endpoint;
use crate::cloud::config::variables::{Config, Variables, has_any, value_of};
use crate::cloud::sign_in::Source;
use crate::cloud::sign_in::aws::{AssumedRole, Keys, Optional, Process, Role, Sso, WebIdentity};

/// Also ends a circle of profiles.
const MAX_ROLES: usize = 32;
const DEFAULT_SESSION_NAME: &str = "shardpack";
/// Policies may name the session, so it is the one that `object_store` gives.
const WEB_SESSION_NAME: &str = "WebIdentitySession";
/// A container with one of these has a role for certain.
const CONTAINER_ROLE: [Key; 2] = [
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerAuthorizationTokenFile,
];

pub(super) enum Found {
    Keys(Keys),
    Identity(Identity),
}

/// The search for an identity where the options and the environment have no keys.
pub(super) struct Search<'a> {
    pub(super) config: &'a Config<Key>,
    pub(super) options: &'a Variables,
    pub(super) env: &'a Variables,
    pub(super) profiles: &'a Profiles,
    /// The profile that was chosen. Its endpoints also serve those that it refers to.
    pub(super) profile: &'a Profile,
}

impl Search<'_> {
    pub(super) fn run(&self) -> Result<Found> {
        let chain = |sources, is_required| Found::Identity(Identity::chain(sources, is_required));
        let profile = self.profile;
        let in_options = self.options.config::<Key>("");
        if profile.assumes_role() && !in_options.contains_key(&Key::WebIdentityTokenFile) {
            return Ok(chain(vec![self.assumed_role(profile, 1)?], true));
        }
        let token_file = value_of(self.config, Key::WebIdentityTokenFile);
        if let Some(file) = token_file.or(profile.get("web_identity_token_file")) {
            return Ok(chain(self.chosen_web_identity(file)?, true));
        }
        match (self.session_or_process(profile)?, profile.keys()?) {
            // Some tools keep such keys fresh beside settings that only they can use.
            (Some(source), Some(keys)) => {
                let sources: Vec<Box<dyn Source>> =
                    vec![Box::new(Optional(source)), Box::new(keys)];
                Ok(chain(sources, true))
            }
            (Some(source), None) => Ok(chain(vec![source], !profile.has("login_session"))),
            (None, Some(keys)) => Ok(Found::Keys(keys)),
            (None, None) => self.machine().map(Found::Identity),
        }
    }

    fn machine(&self) -> Result<Identity> {
        if let Some(container) = machine::container(self.config, self.options, self.env) {
            let is_required = has_any(self.config, &CONTAINER_ROLE);
            return Ok(Identity::chain(vec![Box::new(container)], is_required));
        }
        if self
            .config
            .contains_key(&Key::ContainerAuthorizationTokenFile)
        {
            let (file, uri) = (
                Key::ContainerAuthorizationTokenFile,
                Key::ContainerCredentialsFullUri,
            );
            return Err(half_a_pair(file, uri));
        }
        let store = value_of(self.config, Key::Endpoint);
        match machine::instance(self.config, self.env, self.profile, store)? {
            Some(instance) => Ok(Identity::chain(vec![Box::new(instance)], false)),
            None => Ok(Identity::Anonymous),
        }
    }

    fn chosen_web_identity(&self, token_file: &str) -> Result<Vec<Box<dyn Source>>> {
        let setting = |key, name| value_of(self.config, key).or(self.profile.get(name));
        let arn = setting(Key::RoleArn, "role_arn").or(self.env.get("AWS_ROLE_ARN"));
        let arn = arn.ok_or_else(|| half_a_pair(Key::WebIdentityTokenFile, Key::RoleArn))?;
        let session_name = setting(Key::RoleSessionName, "role_session_name");
        let at = |sts| web_identity(token_file, arn, session_name, sts);

        let mut sources = vec![at(self.sts()?)];
        // An endpoint for all services is often set for the store alone.
        let is_at_store = self.sts_override().is_none() && self.endpoint_for_all().is_some();
        if is_at_store && arn.starts_with("arn:aws") {
            let own = hosts::service_url("sts", hosts::region(self.config));
            sources.push(at(parse_endpoint(&own)?));
        }
        Ok(sources)
    }

    /// The profile's way to sign in that comes before its keys, if it has one.
    fn session_or_process(&self, profile: &Profile) -> Result<Option<Box<dyn Source>>> {
        if profile.has("sso_account_id") || profile.has("sso_role_name") {
            return Ok(Some(Box::new(self.sso(profile)?)));
        }
        if profile.has_keys_in_credentials_file {
            return Ok(None);
        }
        if profile.has("login_session") {
            return Ok(Some(Box::new(Process::of_aws_command(&profile.name))));
        }
        let Some(line) = profile.get("credential_process") else {
            return Ok(None);
        };
        match Process::of_line(&profile.name, line) {
            Some(process) => Ok(Some(Box::new(process))),
            None => Err(profile.fault("has a credential_process with an open quote or no program")),
        }
    }

    fn sso(&self, profile: &Profile) -> Result<Sso> {
        let session_name = profile.get("sso_session");
        let session = match session_name {
            Some(name) => self.profiles.sso_session(name).ok_or_else(|| {
                let name = printable(name);
                profile.fault(&format!("names the sso-session {name}, which is missing"))
            })?,
            None => Profile::default(),
        };
        let needed = |name| {
            let value = session.get(name).or(profile.get(name));
            value.ok_or_else(|| profile.fault(&format!("uses SSO, and lacks {name}")))
        };
        let region = needed("sso_region")?;
        hosts::check_region(region)?;
        let cache_name = Sso::cache_name(session_name.unwrap_or(needed("sso_start_url")?));
        let Some(cache) = self.env.in_home(".aws/sso/cache") else {
            return Err(profile.fault("uses SSO, whose token is not found without HOME"));
        };
        let portal = self.endpoint_for("sso");
        let oidc = self.endpoint_for("sso_oidc");
        Ok(Sso {
            profile: profile.name.clone(),
            account_id: needed("sso_account_id")?.into(),
            role_name: needed("sso_role_name")?.into(),
            cache_file: cache.join(cache_name),
            portal: self.service_url(portal, "portal.sso", region)?,
            oidc: self.service_url(oidc, "oidc", region)?,
        })
    }

    /// `depth` counts the roles that lead here, with this one.
    fn assumed_role(&self, profile: &Profile, depth: usize) -> Result<Box<dyn Source>> {
        if depth > MAX_ROLES {
            let fault = format!("is in a circle of source_profile, or a chain of over {MAX_ROLES}");
            return Err(profile.fault(&fault));
        }
        if profile.has("mfa_serial") {
            return Ok(Box::new(Process::of_aws_command(&profile.name)));
        }
        let source = match (
            profile.get("source_profile"),
            profile.get("credential_source"),
        ) {
            (Some(name), None) => self.source_profile(profile, name, depth)?,
            (None, Some(name)) => self.credential_source(profile, name)?,
            _ => return Err(profile.fault("has both source_profile and credential_source")),
        };
        let session_name = profile.get("role_session_name");
        Ok(Box::new(AssumedRole {
            role: Role {
                arn: profile.get("role_arn").unwrap_or_default().into(),
                session_name: session_name.unwrap_or(DEFAULT_SESSION_NAME).into(),
                sts: self.sts()?,
            },
            source,
            region: hosts::region(self.config).into(),
            external_id: profile.get("external_id").map(String::from),
            duration_seconds: profile.get("duration_seconds").map(String::from),
        }))
    }

    fn source_profile(&self, user: &Profile, name: &str, depth: usize) -> Result<Box<dyn Source>> {
        let unusable = |why| {
            user.fault(&format!(
                "has the source_profile {}, {why}",
                printable(name)
            ))
        };
        let source = self.profiles.get(name);
        let source = source.ok_or_else(|| unusable("which is missing"))?;
        let keys = source.keys()?;
        // Keys end a chain, which lets a profile be its own source.
        if source.assumes_role() && keys.is_none() {
            return self.assumed_role(&source, depth + 1);
        }
        if let Some(file) = source.get("web_identity_token_file")
            && let Some(arn) = source.get("role_arn")
        {
            let session_name = source.get("role_session_name");
            return Ok(web_identity(file, arn, session_name, self.sts()?));
        }
        match (self.session_or_process(&source)?, keys) {
            (Some(source), _) => Ok(source),
            (None, Some(keys)) => Ok(Box::new(keys)),
            (None, None) => Err(unusable("which has no credentials")),
        }
    }

    fn credential_source(&self, user: &Profile, name: &str) -> Result<Box<dyn Source>> {
        fn boxed(source: impl Source + 'static) -> Box<dyn Source> {
            Box::new(source)
        }
        let unusable = |why| {
            user.fault(&format!(
                "has the credential_source {}, {why}",
                printable(name)
            ))
        };
        let source = match name {
            "Environment" => keys_of_environment(self.env).map(boxed),
            "EcsContainer" => machine::container(self.config, self.options, self.env).map(boxed),
            "Ec2InstanceMetadata" => {
                machine::instance(self.config, self.env, self.profile, None)?.map(boxed)
            }
            _ => {
                return Err(unusable(
                    "not Environment, EcsContainer or Ec2InstanceMetadata",
                ));
            }
        };
        source.ok_or_else(|| unusable("which the environment does not offer"))
    }

    fn sts(&self) -> Result<Url> {
        self.service_url(self.sts_override(), "sts", hosts::region(self.config))
    }

    fn sts_override(&self) -> Option<&str> {
        value_of(self.config, Key::StsEndpoint).or(self.endpoint_for("sts"))
    }

    fn service_url(&self, named: Option<&str>, host: &str, region: &str) -> Result<Url> {
        match named.or(self.endpoint_for_all()) {
            Some(url) => parse_endpoint(url),
            None => parse_endpoint(&hosts::service_url(host, region)),
        }
    }

    /// The endpoint that is set for this one service.
    fn endpoint_for(&self, service: &str) -> Option<&str> {
        if self.profile.ignores_endpoints(self.env) {
            return None;
        }
        let variable = format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase());
        let in_profile = self.profile.get(&format!("{service}.endpoint_url"));
        // Any variable wins over the profile.
        let in_profile = in_profile.filter(|_| self.env.get("AWS_ENDPOINT_URL").is_none());
        self.env.get(&variable).or(in_profile)
    }

    fn endpoint_for_all(&self) -> Option<&str> {
        let url = self.profile.setting(self.env, "endpoint_url");
        url.filter(|_| !self.profile.ignores_endpoints(self.env))
    }
}

fn web_identity(token_file: &str, arn: &str, session: Option<&str>, sts: Url) -> Box<dyn Source> {
    Box::new(WebIdentity {
        role: Role {
            arn: arn.into(),
            session_name: session.unwrap_or(WEB_SESSION_NAME).into(),
            sts,
        },
        token_file: token_file.into(),
    })
}

fn keys_of_environment(env: &Variables) -> Option<Keys> {
    let token = env.first(&["AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"]);
    Some(Keys {
        access_key_id: env.get("AWS_ACCESS_KEY_ID")?.into(),
        secret_access_key: env.get("AWS_SECRET_ACCESS_KEY")?.into(),
        session_token: token.map(String::from),
        expiration: None,
    })
}

pub(super) fn half_a_pair(one: Key, other: Key) -> Error {
    let (one, other) = (one.as_ref(), other.as_ref());
    Error::usage(format!("{one} is set without {other}"))
}
