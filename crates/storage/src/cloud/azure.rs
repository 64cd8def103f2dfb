//! Settings for Azure Blob Storage and ADLS Gen2, from where Azure's tools keep them.

use object_store::azure::AzureConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::location::Account;
use super::options::{Layer, Variables, has_any, is_true, underlay};
use super::settings::Identity;

const CREDENTIALS: [Key; 7] = [
    Key::AccessKey,
    Key::SasKey,
    Key::Token,
    Key::ClientSecret,
    Key::FederatedTokenFile,
    Key::FabricSessionToken,
    Key::UseAzureCli,
];
const EMULATOR_ACCOUNT: &str = "devstoreaccount1";
/// Microsoft publishes this key, which every emulator accepts.
const EMULATOR_KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

/// The layer always holds the account's name and its endpoint.
pub(super) fn gather(
    account: Option<&Account>,
    sas: Option<&str>,
    options: &Variables,
    env: &Variables,
) -> Result<(Layer<Key>, Identity)> {
    let mut from_env = env.layer("AZURE_");
    for (variable, key) in [
        ("AZURE_STORAGE_ACCOUNT", Key::AccountName),
        ("AZURE_STORAGE_KEY", Key::AccessKey),
        ("IDENTITY_ENDPOINT", Key::MsiEndpoint),
    ] {
        if let Some(value) = env.get(variable) {
            from_env.entry(key).or_insert(value.into());
        }
    }
    let mut layer: Layer<Key> = account
        .iter()
        .map(|account| (Key::AccountName, account.name.clone()))
        .collect();
    for mut source in [
        options.layer(""),
        parse_connection(options.first(&["azure_storage_connection_string", "connection_string"]))?,
        sas.iter()
            .map(|sas| (Key::SasKey, sas.to_string()))
            .collect(),
        parse_connection(env.get("AZURE_STORAGE_CONNECTION_STRING"))?,
        from_env,
    ] {
        source.retain(|key, value| {
            ![Key::UseAzureCli, Key::UseEmulator].contains(key) || is_true(value)
        });
        // What belongs to one account would lead to the wrong data if it were used for another.
        if layer
            .get(&Key::AccountName)
            .zip(source.get(&Key::AccountName))
            .is_some_and(|(a, b)| a != b)
        {
            source.retain(|key, _| {
                ![Key::AccessKey, Key::SasKey, Key::Endpoint, Key::UseEmulator].contains(key)
            });
        }
        underlay(&mut layer, source, &CREDENTIALS);
    }

    if layer.remove(&Key::UseEmulator).is_some() {
        let server = env
            .get("AZURITE_BLOB_STORAGE_URL")
            .unwrap_or("http://127.0.0.1:10000");
        let name = layer
            .entry(Key::AccountName)
            .or_insert(EMULATOR_ACCOUNT.into());
        let endpoint = format!("{}/{name}", server.trim_end_matches('/'));
        let defaults = [
            (Key::Endpoint, endpoint),
            (Key::AccessKey, EMULATOR_KEY.into()),
        ];
        underlay(&mut layer, defaults.into(), &CREDENTIALS);
    }
    let name = layer.get(&Key::AccountName).ok_or_else(|| {
        Error::usage("the storage account is not known").remedy(
            "set AZURE_STORAGE_ACCOUNT_NAME or AZURE_STORAGE_CONNECTION_STRING, or write the location as \
             abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH",
        )
    })?;
    let is_on = |key| layer.get(&key).is_some_and(|value| is_true(value));
    let domain = if is_on(Key::UseFabricEndpoint) {
        "fabric.microsoft.com"
    } else {
        "core.windows.net"
    };
    let usual = account.map_or_else(
        || format!("https://{name}.blob.{domain}"),
        |account| account.endpoint.clone(),
    );
    layer.entry(Key::Endpoint).or_insert(usual);

    let get = |key| layer.get(&key).map(String::as_str);
    let needs_tenant = has_any(&layer, &[Key::ClientSecret, Key::FederatedTokenFile])
        && !has_any(&layer, &CREDENTIALS[..3]);
    if needs_tenant && get(Key::ClientId).and(get(Key::AuthorityId)).is_none() {
        return Err(Error::usage(
            "a service principal needs both AZURE_CLIENT_ID and AZURE_TENANT_ID",
        ));
    }
    let identity = if has_any(&layer, &CREDENTIALS)
        || get(Key::CredentialType).is_some_and(|kind| kind != "auto")
    {
        Identity::Given
    } else {
        Identity::of_machine(get(Key::MsiEndpoint), get(Key::Endpoint))?
    };
    Ok((layer, identity))
}

fn parse_connection(text: Option<&str>) -> Result<Layer<Key>> {
    let mut layer = Layer::new();
    let Some(text) = text else { return Ok(layer) };
    let malformed = || {
        Error::usage("the Azure connection string is malformed").remedy(
            "it has the form AccountName=NAME;AccountKey=KEY, and a shell needs it in quotes",
        )
    };
    let (mut protocol, mut domain) = ("https", "core.windows.net");
    for pair in text
        .split(';')
        .map(str::trim)
        .filter(|pair| !pair.is_empty())
    {
        let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
        let mut set = |key| drop(layer.insert(key, value.to_string()));
        match name.to_ascii_lowercase().as_str() {
            "accountname" => set(Key::AccountName),
            "accountkey" => set(Key::AccessKey),
            "sharedaccesssignature" => set(Key::SasKey),
            "blobendpoint" => set(Key::Endpoint),
            "usedevelopmentstorage" => set(Key::UseEmulator),
            "defaultendpointsprotocol" => protocol = value,
            "endpointsuffix" => domain = value,
            _ => {}
        }
    }
    match (layer.get(&Key::AccountName), layer.get(&Key::Endpoint)) {
        (Some(name), None) => {
            drop(layer.insert(Key::Endpoint, format!("{protocol}://{name}.blob.{domain}")))
        }
        (None, Some(endpoint)) => {
            // An emulator has the account in its path, and Azure at the start of its host name.
            let url = reqwest::Url::parse(endpoint).map_err(|_| malformed())?;
            let in_path = Some(url.path().trim_matches('/')).filter(|path| !path.is_empty());
            let name = in_path
                .or_else(|| url.host_str()?.split('.').next())
                .ok_or_else(malformed)?;
            layer.insert(Key::AccountName, name.into());
        }
        (None, None) if !layer.contains_key(&Key::UseEmulator) => return Err(malformed()),
        _ => {}
    }
    Ok(layer)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gathered(
        account: Option<&Account>,
        sas: Option<&str>,
        connection: &str,
    ) -> Result<Layer<Key>> {
        let env = [("AZURE_STORAGE_CONNECTION_STRING", connection)]
            .into_iter()
            .collect();
        gather(account, sas, &Variables::default(), &env).map(|(layer, _)| layer)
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
            let layer = gathered(None, None, text).unwrap();
            assert_eq!(
                [&layer[&Key::AccountName], &layer[&Key::Endpoint]],
                [name, endpoint]
            );
        }
        assert!(
            !gathered(None, None, "SECRET")
                .unwrap_err()
                .message()
                .contains("SECRET")
        );
    }

    #[test]
    fn the_url_wins_over_the_environment() {
        let connection = "AccountName=a;AccountKey=eA==";
        assert!(
            !gathered(None, Some("sig=1"), connection)
                .unwrap()
                .contains_key(&Key::AccessKey)
        );
        let other = Account {
            name: "b".into(),
            endpoint: "https://b.blob.x.cn".into(),
        };
        let layer = gathered(Some(&other), None, connection).unwrap();
        assert_eq!(
            (layer.get(&Key::AccessKey), &layer[&Key::Endpoint]),
            (None, &other.endpoint)
        );
    }
}
