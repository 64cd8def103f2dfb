//! Settings for Azure Blob Storage and ADLS Gen2, from where Azure's tools keep them.

mod connection_string;
mod principals;
mod workspace;

use std::sync::Arc;

use object_store::azure::AzureConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result};

use self::principals::{CHOICES, Principals, authority, fabric_session};
use super::datastore_path::Workspace;
use super::identity::Identity;
use super::location::{Account, is_name};
use super::variables::{Config, Variables, fill_gaps, has_any, is_true, value_of};
use crate::cloud::sign_in::Source;
use crate::cloud::sign_in::azure::{Container, Datastore, ForDatastore, ForStorage};

const CREDENTIALS: [Key; 7] = [
    Key::AccessKey,
    Key::SasKey,
    Key::Token,
    Key::ClientSecret,
    Key::FederatedTokenFile,
    Key::FabricSessionToken,
    Key::UseAzureCli,
];
/// The credentials that are used as they are, with no service to ask for a token.
const DIRECT_CREDENTIALS: [Key; 3] = [Key::AccessKey, Key::SasKey, Key::Token];
/// The values of `credential_type` that name one of those.
const DIRECT_TYPES: [&str; 3] = ["access_key", "sas_token", "bearer_token"];
/// Keys whose presence is what counts, so that one which is turned off has to go.
const SWITCHES: [Key; 2] = [Key::UseAzureCli, Key::UseEmulator];
/// What belongs to one account, and would lead to the wrong data if it were used for another.
const OF_ONE_ACCOUNT: [Key; 4] = [Key::AccessKey, Key::SasKey, Key::Endpoint, Key::UseEmulator];
const EMULATOR_ACCOUNT: &str = "devstoreaccount1";
/// Microsoft publishes this key, which every emulator accepts.
const EMULATOR_KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

pub(crate) struct AzureSettings {
    /// Without a datastore, it always holds the account's name and its endpoint.
    pub(super) config: Config<Key>,
    pub(crate) datastore: Option<Arc<Datastore>>,
}

impl AzureSettings {
    /// The URL below which the container or the datastore has its name.
    pub(super) fn endpoint(&self) -> &str {
        match &self.datastore {
            Some(datastore) => datastore.list_url(),
            None => &self.config[&Key::Endpoint],
        }
    }

    /// For a datastore, it is there only if the user has named one.
    pub(super) fn storage_endpoint(&self) -> Option<&str> {
        value_of(&self.config, Key::Endpoint)
    }

    /// The config with the account, its endpoint and the container in it. A datastore's are known
    /// only after signing in.
    pub(crate) fn for_container(&self, bucket: &str) -> Result<Config<Key>> {
        let Some(datastore) = &self.datastore else {
            let mut config = self.config.clone();
            config.insert(Key::ContainerName, bucket.into());
            return Ok(config);
        };
        let container = datastore.container().ok_or_else(|| {
            Error::usage("a datastore can be looked up only with Azure's own ways to sign in")
                .remedy("pass the container's abfss:// URL")
        })?;
        in_datastore(&container, self.config.clone())
    }
}

pub(super) fn gather(
    account: Option<&Account>,
    sas: Option<&str>,
    options: &Variables,
    env: &Variables,
) -> Result<(AzureSettings, Identity)> {
    let mut config = merge(account, sas, &[], options, env)?;
    if config.remove(&Key::UseEmulator).is_some() {
        add_emulator(&mut config, env);
    }
    let endpoint = default_endpoint(&config, account)?;
    config.entry(Key::Endpoint).or_insert(endpoint);
    let identity = if has_direct_credentials(&config)? {
        // `object_store` would prefer these to a SAS.
        config.retain(|key, _| !CHOICES.contains(key));
        Identity::Configured
    } else {
        let principals = Principals::gather(&config, options, env)?;
        let mut sources: Vec<Box<dyn Source>> = Vec::new();
        for principal in principals.in_order {
            sources.push(Box::new(ForStorage(principal)));
        }
        Identity::chain(sources, principals.is_required)
    };
    let datastore = None;
    Ok((AzureSettings { config, datastore }, identity))
}

/// A datastore says itself how its container is opened, so keys and signatures are left out.
pub(super) fn gather_datastore(
    name: &str,
    in_url: Option<&Workspace>,
    options: &Variables,
    env: &Variables,
) -> Result<(AzureSettings, Identity)> {
    let Workspace(workspace) = match in_url {
        Some(workspace) => workspace.clone(),
        None => workspace::current(env)?,
    };
    let mut config = merge(None, None, &DIRECT_CREDENTIALS, options, env)?;
    config.retain(|key, _| !matches!(key, Key::SkipSignature | Key::UseEmulator));
    if names_direct_type(&config) {
        config.remove(&Key::CredentialType);
    }
    let manager = workspace::manager(env)?;
    let datastore = Arc::new(Datastore::new(
        name,
        manager,
        &workspace,
        authority(&config),
    ));
    let mut sources: Vec<Box<dyn Source>> = Vec::new();
    for principal in Principals::gather(&config, options, env)?.in_order {
        let datastore = Arc::clone(&datastore);
        sources.push(Box::new(ForDatastore {
            datastore,
            principal,
        }));
    }
    let settings = AzureSettings {
        config,
        datastore: Some(datastore),
    };
    Ok((settings, Identity::chain(sources, true)))
}

/// The settings from all sources, but for those with the keys in `left_out`.
fn merge(
    account: Option<&Account>,
    sas: Option<&str>,
    left_out: &[Key],
    options: &Variables,
    env: &Variables,
) -> Result<Config<Key>> {
    let in_options = options.first(&["azure_storage_connection_string", "connection_string"]);
    let in_env = env.get("AZURE_STORAGE_CONNECTION_STRING");
    let highest_first = [
        only(Key::AccountName, account.map(|account| &*account.name)),
        options.config(""),
        connection_string::parse(in_options)?,
        only(Key::SasKey, sas),
        connection_string::parse(in_env)?,
        from_env(env),
    ];
    let mut config = Config::new();
    for mut source in highest_first {
        source.retain(|key, _| !left_out.contains(key));
        add_source(&mut config, source);
    }
    Ok(config)
}

/// Puts a datastore's container into the settings. Anybody can own a workspace, so a datastore
/// must not lead the user's token out of Azure's own domains.
fn in_datastore(container: &Container, settings: Config<Key>) -> Result<Config<Key>> {
    let host = format!("{}.blob.{}", container.account, container.domain);
    let account = match Account::of_host(&host) {
        Some(account) if is_name(container.name) => account,
        _ => {
            return Err(
                Error::usage("its datastore names no container in Azure's own domains")
                    .remedy("pass az://CONTAINER/PATH, with the options account_name and endpoint"),
            );
        }
    };
    let mut config = only(Key::AccountName, Some(&account.name));
    config.insert(Key::ContainerName, container.name.into());
    add_source(&mut config, settings);
    config.entry(Key::Endpoint).or_insert(account.endpoint);
    Ok(config)
}

/// A source with at most one setting.
fn only(key: Key, value: Option<&str>) -> Config<Key> {
    match value {
        Some(value) => Config::from([(key, value.into())]),
        None => Config::new(),
    }
}

fn from_env(env: &Variables) -> Config<Key> {
    let mut config = env.config("AZURE_");
    for (variable, key) in [
        ("AZURE_STORAGE_ACCOUNT", Key::AccountName),
        ("AZURE_STORAGE_KEY", Key::AccessKey),
    ] {
        if let Some(value) = env.get(variable) {
            config.entry(key).or_insert(value.into());
        }
    }
    config
}

fn add_source(config: &mut Config<Key>, mut source: Config<Key>) {
    source.retain(|key, value| !SWITCHES.contains(key) || is_true(value));
    if let Some(ours) = config.get(&Key::AccountName)
        && let Some(theirs) = source.get(&Key::AccountName)
        && ours != theirs
    {
        source.retain(|key, _| !OF_ONE_ACCOUNT.contains(key));
    }
    fill_gaps(config, source, &CREDENTIALS);
}

fn add_emulator(config: &mut Config<Key>, env: &Variables) {
    let server = env
        .get("AZURITE_BLOB_STORAGE_URL")
        .unwrap_or("http://127.0.0.1:10000");
    let name = config
        .entry(Key::AccountName)
        .or_insert(EMULATOR_ACCOUNT.into());
    let endpoint = format!("{}/{name}", server.trim_end_matches('/'));
    let defaults = [
        (Key::Endpoint, endpoint),
        (Key::AccessKey, EMULATOR_KEY.into()),
    ];
    fill_gaps(config, defaults.into(), &CREDENTIALS);
}

/// Fails if the account is not known.
fn default_endpoint(config: &Config<Key>, in_url: Option<&Account>) -> Result<String> {
    if let Some(account) = in_url {
        return Ok(account.endpoint.clone());
    }
    let Some(name) = config.get(&Key::AccountName) else {
        return Err(Error::usage("the storage account is not known").remedy(
            "set AZURE_STORAGE_ACCOUNT_NAME or AZURE_STORAGE_CONNECTION_STRING, or write the \
             location as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH",
        ));
    };
    let domain = if value_of(config, Key::UseFabricEndpoint).is_some_and(is_true) {
        "fabric.microsoft.com"
    } else {
        "core.windows.net"
    };
    Ok(format!("https://{name}.blob.{domain}"))
}

fn names_direct_type(config: &Config<Key>) -> bool {
    value_of(config, Key::CredentialType).is_some_and(|kind| DIRECT_TYPES.contains(&kind))
}

fn has_direct_credentials(config: &Config<Key>) -> Result<bool> {
    if value_of(config, Key::CredentialType).is_some_and(|kind| kind != "auto") {
        return Ok(names_direct_type(config));
    }
    // A token that comes with a Fabric session is only the first of many.
    Ok(has_any(config, &DIRECT_CREDENTIALS) && fabric_session(config)?.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gathered(
        account: Option<&Account>,
        sas: Option<&str>,
        connection: &str,
    ) -> Result<Config<Key>> {
        let env = Variables::from_iter([("AZURE_STORAGE_CONNECTION_STRING", connection)]);
        gather(account, sas, &Variables::default(), &env).map(|(settings, _)| settings.config)
    }

    #[test]
    fn connection_strings_give_account_and_endpoint() {
        for (text, name, endpoint) in [
            (
                "AccountName=a;AccountKey=eA==;EndpointSuffix=x.cn;",
                "a",
                "https://a.blob.x.cn",
            ),
            (
                "BlobEndpoint=https://b.blob.x.cn;SharedAccessSignature=sig=1",
                "b",
                "https://b.blob.x.cn",
            ),
            (
                "UseDevelopmentStorage=true",
                EMULATOR_ACCOUNT,
                "http://127.0.0.1:10000/devstoreaccount1",
            ),
        ] {
            let config = gathered(None, None, text).unwrap();
            assert_eq!(
                [&config[&Key::AccountName], &config[&Key::Endpoint]],
                [name, endpoint]
            );
        }
        let error = gathered(None, None, "SECRET").unwrap_err();
        assert!(!error.message().contains("SECRET"));
    }

    #[test]
    fn a_datastore_takes_only_the_endpoint_of_its_own_account() {
        let endpoint_of = |domain, configured_account| {
            let container = Container {
                account: "a",
                domain,
                name: "box",
            };
            let mut settings = only(Key::AccountName, Some(configured_account));
            settings.insert(Key::Endpoint, "https://private".into());
            in_datastore(&container, settings).map(|config| config[&Key::Endpoint].clone())
        };
        assert_eq!(
            endpoint_of("core.windows.net", "a").unwrap(),
            "https://private"
        );
        assert_eq!(
            endpoint_of("core.chinacloudapi.cn", "b").unwrap(),
            "https://a.blob.core.chinacloudapi.cn"
        );
        assert!(endpoint_of("core.windows.net.example.org", "b").is_err());
    }

    #[test]
    fn an_emulator_is_offered_no_identity_unasked() {
        let identity_for = |endpoint| {
            let options = Variables::from_iter([("account_name", "a"), ("endpoint", endpoint)]);
            gather(None, None, &options, &Variables::default())
                .unwrap()
                .1
        };
        assert!(matches!(
            identity_for("http://127.0.0.1:1/a"),
            Identity::Anonymous
        ));
        assert!(matches!(identity_for(""), Identity::Chain(chain) if !chain.is_required));
    }

    #[test]
    fn the_url_wins_over_the_environment() {
        let connection = "AccountName=a;AccountKey=eA==";
        let config = gathered(None, Some("sig=1"), connection).unwrap();
        assert!(!config.contains_key(&Key::AccessKey));
        let other = Account {
            name: "b".into(),
            endpoint: "https://b.blob.x.cn".into(),
        };
        let config = gathered(Some(&other), None, connection).unwrap();
        assert!(!config.contains_key(&Key::AccessKey));
        assert_eq!(config[&Key::Endpoint], other.endpoint);
    }
}
