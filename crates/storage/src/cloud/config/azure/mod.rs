//! Settings for Azure Blob Storage and ADLS Gen2, from where Azure's tools keep them.

mod connection_string;

use object_store::azure::AzureConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::identity::Identity;
use super::location::Account;
use super::variables::{Config, Variables, fill_gaps, has_any, is_true, value_of};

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
/// Keys whose presence is what counts, so that one which is turned off has to go.
const SWITCHES: [Key; 2] = [Key::UseAzureCli, Key::UseEmulator];
/// What belongs to one account, and would lead to the wrong data if it were used for another.
const OF_ONE_ACCOUNT: [Key; 4] = [Key::AccessKey, Key::SasKey, Key::Endpoint, Key::UseEmulator];
const EMULATOR_ACCOUNT: &str = "devstoreaccount1";
/// Microsoft publishes this key, which every emulator accepts.
const EMULATOR_KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

/// The config always holds the account's name and its endpoint.
pub(super) fn gather(
    account: Option<&Account>,
    sas: Option<&str>,
    options: &Variables,
    env: &Variables,
) -> Result<(Config<Key>, Identity)> {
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
    for source in highest_first {
        add_source(&mut config, source);
    }
    if config.remove(&Key::UseEmulator).is_some() {
        add_emulator(&mut config, env);
    }
    let endpoint = default_endpoint(&config, account)?;
    config.entry(Key::Endpoint).or_insert(endpoint);
    let identity = identity(&config)?;
    Ok((config, identity))
}

pub(super) fn endpoint(config: &Config<Key>) -> &str {
    &config[&Key::Endpoint]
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
        ("IDENTITY_ENDPOINT", Key::MsiEndpoint),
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

fn identity(config: &Config<Key>) -> Result<Identity> {
    let is_service_principal = has_any(config, &[Key::ClientSecret, Key::FederatedTokenFile])
        && !has_any(config, &DIRECT_CREDENTIALS);
    let has_ids = config.contains_key(&Key::ClientId) && config.contains_key(&Key::AuthorityId);
    if is_service_principal && !has_ids {
        let cause = "a service principal needs both AZURE_CLIENT_ID and AZURE_TENANT_ID";
        return Err(Error::usage(cause));
    }
    let names_a_kind = value_of(config, Key::CredentialType).is_some_and(|kind| kind != "auto");
    if has_any(config, &CREDENTIALS) || names_a_kind {
        return Ok(Identity::Configured);
    }
    Identity::of_machine(value_of(config, Key::MsiEndpoint), Some(endpoint(config)))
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
        gather(account, sas, &Variables::default(), &env).map(|(config, _)| config)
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
