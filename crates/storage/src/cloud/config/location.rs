//! URLs taken apart. No error here repeats the URL, since any part of a malformed one may be a
//! secret.

use object_store::path::Path;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use super::datastore_path::{DatastorePath, Workspace};
use super::hub_url::HubUrl;

const AZURE_DOMAINS: [&str; 4] = [
    "core.windows.net",
    "core.chinacloudapi.cn",
    "core.usgovcloudapi.net",
    "fabric.microsoft.com",
];
const MAX_KEY_BYTES: usize = 1024;

pub(crate) struct Location {
    pub(super) service: Service,
    /// The bucket, container or datastore. A web server has none.
    pub(super) bucket: String,
    /// The folder within the bucket, with no `/` at either end.
    pub(crate) prefix: String,
    /// The URL without its query and its password.
    pub(crate) shown: String,
}

pub(super) enum Service {
    S3,
    Google,
    Azure {
        account: Option<Account>,
        sas: Option<String>,
    },
    /// An Azure ML datastore, in this workspace or else in the current one.
    Datastore(Option<Workspace>),
    Web(Url),
    Hub(HubUrl),
}

/// An Azure storage account, as a host name gives it.
pub(super) struct Account {
    pub(super) name: String,
    pub(super) endpoint: String,
}

impl Account {
    pub(super) fn of_host(host: &str) -> Option<Self> {
        let (name, rest) = host.split_once('.')?;
        let domain = rest
            .strip_prefix("blob.")
            .or_else(|| rest.strip_prefix("dfs."))?;
        if !is_name(name) || !AZURE_DOMAINS.contains(&domain) {
            return None;
        }
        Some(Self {
            name: name.into(),
            endpoint: format!("https://{name}.blob.{domain}"),
        })
    }
}

impl Location {
    /// `rest` is what follows `://`.
    pub(crate) fn parse(scheme: &str, rest: &str) -> Result<Self> {
        if scheme.starts_with("http") {
            return Self::parse_http(scheme, rest);
        }
        if scheme == "hf" {
            return Self::on_hub(HubUrl::parse(rest)?, printable(format!("hf://{rest}")));
        }
        // As in the clouds' own tools, the path is taken as it stands, with any `%`, `#` or lone
        // `?`.
        let (rest, query) = match rest.split_once('?') {
            Some((rest, query)) if query.contains('=') => (rest, Some(query.to_string())),
            _ => (rest, None),
        };
        if scheme == "azureml" {
            return Self::parse_datastore(rest, query.is_some());
        }
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (service, bucket) = match scheme {
            "s3" | "s3a" | "gs" if query.is_some() || authority.contains([':', '@']) => {
                let cause = format!("{scheme}:// URLs take no credentials, port or query");
                return Err(Error::usage(cause)
                    .remedy("set those in the environment or in the storage options"));
            }
            "s3" | "s3a" => (Service::S3, authority),
            "gs" => (Service::Google, authority),
            _ => azure_container(authority, query).ok_or_else(|| malformed(scheme))?,
        };
        Self::in_bucket(scheme, service, bucket, path, format!("{scheme}://{rest}"))
    }

    fn parse_datastore(rest: &str, has_query: bool) -> Result<Self> {
        if has_query {
            return Err(Error::usage("azureml:// URLs take no query")
                .remedy("to use a SAS, pass the container's abfss:// URL"));
        }
        let found = DatastorePath::parse(rest)?;
        let service = Service::Datastore(found.workspace);
        let shown = format!("azureml://{rest}");
        Self::in_bucket("azureml", service, found.datastore, found.path, shown)
    }

    fn parse_http(scheme: &str, rest: &str) -> Result<Self> {
        let mut url = Url::parse(&format!("{scheme}://{rest}"))
            .map_err(|error| Error::usage(format!("the {scheme}:// URL is malformed: {error}")))?;
        url.set_fragment(None);
        let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let account = url.host_str().and_then(Account::of_host);
        if account.is_none() || scheme != "https" {
            return Ok(Self {
                service: Service::Web(url),
                bucket: String::new(),
                prefix: String::new(),
                shown,
            });
        }
        let path = percent_decode_str(&url.path()[1..])
            .decode_utf8()
            .map_err(|_| malformed(scheme))?;
        let (container, path) = path.split_once('/').unwrap_or((&path, ""));
        let query = url.query().filter(|query| !query.is_empty());
        let sas = query.map(String::from);
        let service = Service::Azure { account, sas };
        Self::in_bucket(scheme, service, container, path, shown)
    }

    /// Each revision of a dataset counts as a bucket.
    pub(super) fn on_hub(url: HubUrl, shown: String) -> Result<Self> {
        let folder = url.path.trim_matches('/').as_bytes();
        let prefix = object_key(folder).map_err(|error| error.at(&shown))?;
        Ok(Self {
            bucket: format!("datasets/{}@{}", url.dataset, url.revision),
            service: Service::Hub(url),
            prefix: prefix.to_string(),
            shown,
        })
    }

    fn in_bucket(
        scheme: &str,
        service: Service,
        bucket: &str,
        path: &str,
        shown: String,
    ) -> Result<Self> {
        // A SAS whose `?` was lost or escaped would be printed as part of the path.
        if !is_name(bucket) || path.contains("&sig=") {
            return Err(malformed(scheme));
        }
        let shown = printable(shown);
        let folder = path.trim_matches('/').as_bytes();
        let prefix = object_key(folder).map_err(|error| error.at(&shown))?;
        Ok(Self {
            service,
            bucket: bucket.into(),
            prefix: prefix.to_string(),
            shown,
        })
    }
}

/// The service and the container of `CONTAINER` or `CONTAINER@HOST`.
fn azure_container(authority: &str, sas: Option<String>) -> Option<(Service, &str)> {
    let (container, account) = match authority.split_once('@') {
        Some((container, host)) => {
            let account = Account::of_host(&host.to_ascii_lowercase())?;
            (container, Some(account))
        }
        None => (authority, None),
    };
    Some((Service::Azure { account, sas }, container))
}

pub(super) fn is_name(name: &str) -> bool {
    let may_start = |c: char| c.is_ascii_alphanumeric() || c == '$';
    let may_follow = |c: char| may_start(c) || "-._".contains(c);
    name.starts_with(may_start) && name.chars().all(may_follow)
}

fn malformed(scheme: &str) -> Error {
    let form = match scheme {
        "s3" | "s3a" | "gs" => "BUCKET/PATH",
        "azureml" => "datastores/NAME/paths/PATH",
        "az" => "CONTAINER/PATH[?SAS]",
        "https" => "ACCOUNT.blob.core.windows.net/CONTAINER/PATH[?SAS]",
        "wasb" | "wasbs" => "CONTAINER@ACCOUNT.blob.core.windows.net/PATH[?SAS]",
        _ => "CONTAINER@ACCOUNT.dfs.core.windows.net/PATH[?SAS]",
    };
    Error::usage(format!("the {scheme}:// URL is malformed"))
        .remedy(format!("write it as {scheme}://{form}"))
}

/// An object's key, with every character kept. Fails if a store cannot hold it.
pub(crate) fn object_key(path: &[u8]) -> Result<Path> {
    let refuse = |why| Error::usage(format!("an object store cannot hold this name: {why}"));
    let text = str::from_utf8(path).map_err(|_| refuse("it is not UTF-8"))?;
    if text.len() > MAX_KEY_BYTES {
        return Err(refuse("it is longer than 1,024 bytes"));
    }
    match Path::parse(text) {
        Ok(key) if key.as_ref() == text => Ok(key),
        _ => Err(refuse(
            "it has a control character, or a part that is empty, `.` or `..`",
        )),
    }
}

/// The URL of a service that the settings name.
pub(super) fn parse_endpoint(text: &str) -> Result<Url> {
    if let Ok(url) = Url::parse(text)
        && matches!(url.scheme(), "http" | "https")
        && text.parse::<http::Uri>().is_ok()
    {
        return Ok(url);
    }
    Err(Error::usage("an endpoint in the settings is not a URL")
        .remedy("write it as https://HOST[:PORT]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Location> {
        let (scheme, rest) = url.split_once("://").unwrap();
        Location::parse(scheme, rest)
    }

    #[test]
    fn keys_are_taken_as_they_stand() {
        let found = parse("s3://bkt/a%20b/#[1]~?/").unwrap();
        assert_eq!(found.bucket, "bkt");
        assert_eq!(found.prefix, "a%20b/#[1]~?");
        assert_eq!(parse("gs://bkt").unwrap().prefix, "");
    }

    #[test]
    fn every_azure_form_names_the_same_folder() {
        for url in [
            "abfss://box@acct.dfs.core.windows.net/a b?sv=1&sig=SECRET",
            "wasbs://box@acct.blob.core.windows.net/a b/?sv=1&sig=SECRET",
            "https://acct.dfs.core.windows.net/box/a%20b?sv=1&sig=SECRET",
        ] {
            let found = parse(url).unwrap();
            let Service::Azure { account, sas } = found.service else {
                panic!("{url}")
            };
            let endpoint = account.unwrap().endpoint;
            assert_eq!(endpoint, "https://acct.blob.core.windows.net");
            assert_eq!(found.bucket, "box");
            assert_eq!(found.prefix, "a b");
            assert_eq!(sas.unwrap(), "sv=1&sig=SECRET");
            assert!(!found.shown.contains("SECRET"));
        }
    }

    #[test]
    fn another_host_is_a_web_server_shown_without_secrets() {
        let found = parse("https://me:SECRET@acct.blob.example.org:8/a?token=SECRET").unwrap();
        assert!(matches!(found.service, Service::Web(_)));
        assert_eq!(found.shown, "https://acct.blob.example.org:8/a");
    }

    #[test]
    fn a_malformed_url_is_not_repeated() {
        for url in [
            "s3://id:SECRET@bkt/a",
            "s3://id:SECRET/more@bkt/a",
            "s3://bkt/a?X-Amz-Signature=SECRET",
            "az://?sig=SECRET",
            "az://box/a//b?sig=SECRET",
            "az://box/asv=1&sig=SECRET",
            "abfss://box@SECRET/a",
            "https://me:SECRET/x@host/a",
            "https://acct.blob.core.windows.net?sig=SECRET",
        ] {
            let error = parse(url).err().expect(url);
            assert!(!format!("{error:?}").contains("SECRET"), "{error}");
        }
    }
}
