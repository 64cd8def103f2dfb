//! URLs taken apart. No error here repeats the URL, since any part of a malformed one may be a secret.

use object_store::path::Path;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

const AZURE_DOMAINS: [&str; 4] = [
    "core.windows.net",
    "core.chinacloudapi.cn",
    "core.usgovcloudapi.net",
    "fabric.microsoft.com",
];

pub(super) struct Location {
    pub(super) service: Service,
    /// The bucket or container. A web server has none.
    pub(super) bucket: String,
    /// The folder within the bucket, with no `/` at either end.
    pub(super) prefix: String,
    /// The URL without its query and its password.
    pub(super) shown: String,
}

pub(super) enum Service {
    S3,
    Google,
    Azure {
        account: Option<Account>,
        sas: Option<String>,
    },
    Web(Url),
}

/// An Azure storage account, as a host name gives it.
pub(super) struct Account {
    pub(super) name: String,
    pub(super) endpoint: String,
}

impl Account {
    fn of_host(host: &str) -> Option<Self> {
        let (name, rest) = host.split_once('.')?;
        let domain = rest
            .strip_prefix("blob.")
            .or_else(|| rest.strip_prefix("dfs."))?;
        (is_name(name) && AZURE_DOMAINS.contains(&domain)).then(|| Self {
            name: name.into(),
            endpoint: format!("https://{name}.blob.{domain}"),
        })
    }
}

impl Location {
    /// `rest` is what follows `://`.
    pub(super) fn parse(scheme: &str, rest: &str) -> Result<Self> {
        if scheme.starts_with("http") {
            return Self::parse_http(scheme, rest);
        }
        // As in the clouds' own tools, the path is taken as it stands, with any `%`, `#` or lone `?`.
        let (rest, query) = match rest.split_once('?') {
            Some((rest, query)) if query.contains('=') => (rest, Some(query.to_string())),
            _ => (rest, None),
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (service, bucket) = match (scheme, authority.split_once('@')) {
            ("s3" | "s3a" | "gs", _) if query.is_some() || authority.contains([':', '@']) => {
                return Err(Error::usage(format!(
                    "{scheme}:// URLs take no credentials, port or query"
                ))
                .remedy("set those in the environment or in the storage options"));
            }
            ("s3" | "s3a", _) => (Service::S3, authority),
            ("gs", _) => (Service::Google, authority),
            (_, None) => (
                Service::Azure {
                    account: None,
                    sas: query,
                },
                authority,
            ),
            (_, Some((container, host))) => {
                let account = Account::of_host(&host.to_ascii_lowercase())
                    .ok_or_else(|| malformed(scheme))?;
                (
                    Service::Azure {
                        account: Some(account),
                        sas: query,
                    },
                    container,
                )
            }
        };
        Self::in_bucket(scheme, service, bucket, path, format!("{scheme}://{rest}"))
    }

    fn parse_http(scheme: &str, rest: &str) -> Result<Self> {
        let mut url = Url::parse(&format!("{scheme}://{rest}"))
            .map_err(|error| Error::usage(format!("the {scheme}:// URL is malformed: {error}")))?;
        url.set_fragment(None);
        let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let Some(account) = url
            .host_str()
            .and_then(Account::of_host)
            .filter(|_| scheme == "https")
        else {
            let (bucket, prefix) = Default::default();
            return Ok(Self {
                service: Service::Web(url),
                bucket,
                prefix,
                shown,
            });
        };
        let path = percent_decode_str(&url.path()[1..])
            .decode_utf8()
            .map_err(|_| malformed(scheme))?;
        let (container, path) = path.split_once('/').unwrap_or((&path, ""));
        let sas = url
            .query()
            .filter(|query| !query.is_empty())
            .map(String::from);
        Self::in_bucket(
            scheme,
            Service::Azure {
                account: Some(account),
                sas,
            },
            container,
            path,
            shown,
        )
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
        let prefix = key(path.trim_matches('/').as_bytes())
            .map_err(|error| error.at(&shown))?
            .to_string();
        Ok(Self {
            service,
            bucket: bucket.into(),
            prefix,
            shown,
        })
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '$')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c))
}

fn malformed(scheme: &str) -> Error {
    let form = match scheme {
        "s3" | "s3a" | "gs" => "BUCKET/PATH",
        "az" => "CONTAINER/PATH[?SAS]",
        "https" => "ACCOUNT.blob.core.windows.net/CONTAINER/PATH[?SAS]",
        "wasb" | "wasbs" => "CONTAINER@ACCOUNT.blob.core.windows.net/PATH[?SAS]",
        _ => "CONTAINER@ACCOUNT.dfs.core.windows.net/PATH[?SAS]",
    };
    Error::usage(format!("the {scheme}:// URL is malformed"))
        .remedy(format!("write it as {scheme}://{form}"))
}

/// An object's key, with every character kept. Fails if a store cannot hold it.
pub(super) fn key(path: &[u8]) -> Result<Path> {
    let refuse = |why| Error::usage(format!("an object store cannot hold this name: {why}"));
    let text = str::from_utf8(path).map_err(|_| refuse("it is not UTF-8"))?;
    if text.len() > 1024 {
        return Err(refuse("it is longer than 1,024 bytes"));
    }
    let parsed = Path::parse(text)
        .ok()
        .filter(|parsed| parsed.as_ref() == text);
    parsed.ok_or_else(|| refuse("it has a control character, or a part that is empty, `.` or `..`"))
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
        assert_eq!(
            (found.bucket.as_str(), found.prefix.as_str()),
            ("bkt", "a%20b/#[1]~?")
        );
        assert_eq!(parse("gs://bkt").unwrap().prefix, "");
    }

    #[test]
    fn every_azure_form_names_the_same_folder() {
        for url in [
            "abfss://box@acct.dfs.core.windows.net/a b?sv=1&sig=SECRET",
            "wasbs://box@acct.blob.core.windows.net/a b/?sv=1&sig=SECRET",
            "https://acct.dfs.core.windows.net/box/a%20b?sv=1&sig=SECRET",
        ] {
            let Location {
                service,
                bucket,
                prefix,
                shown,
            } = parse(url).unwrap();
            let Service::Azure {
                account: Some(account),
                sas,
            } = service
            else {
                panic!("{url}")
            };
            assert_eq!(account.endpoint, "https://acct.blob.core.windows.net");
            assert_eq!(
                (&*bucket, &*prefix, sas.as_deref()),
                ("box", "a b", Some("sv=1&sig=SECRET"))
            );
            assert!(!shown.contains("SECRET"));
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
