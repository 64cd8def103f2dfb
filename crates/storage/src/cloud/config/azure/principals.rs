//! Who may sign in to Azure, in the order of its SDKs' `DefaultAzureCredential`.

use object_store::azure::AzureConfigKey as Key;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::cloud::config::identity::metadata_service;
use crate::cloud::config::location::parse_endpoint;
use crate::cloud::config::variables::{Config, Variables, has_any, value_of};
use crate::cloud::sign_in::azure::{
    Application, AzLogin, FabricSession, Host, ManagedIdentity, Principal, Proof, Selector,
    Unsupported,
};

/// The settings that ask for one way to sign in.
pub(super) const CHOICES: [Key; 4] = [
    Key::ClientSecret,
    Key::FederatedTokenFile,
    Key::FabricSessionToken,
    Key::UseAzureCli,
];
const PUBLIC_AUTHORITY: &str = "https://login.microsoftonline.com";
const VM_TOKEN_PATH: &str = "/metadata/identity/oauth2/token";
const NOT_SUPPORTED: &str =
    "it is not supported, so sign in with `az login` or a service principal";

#[derive(Default)]
pub(super) struct Principals {
    pub(super) in_order: Vec<Box<dyn Principal>>,
    /// The settings name one, so requests must not go unsigned.
    pub(super) is_required: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    ServicePrincipal,
    Workload,
    Managed,
    Cli,
}

const ALL_WAYS: &[Way] = &[Way::ServicePrincipal, Way::Workload, Way::Managed, Way::Cli];

impl Principals {
    pub(super) fn gather(
        config: &Config<Key>,
        options: &Variables,
        env: &Variables,
    ) -> Result<Self> {
        let mut found = Self::default();
        let chosen = chosen_way(config)?;
        if chosen.is_none()
            && let Some(session) = fabric_session(config)?
        {
            found.add(session);
            found.is_required = true;
            return Ok(found);
        }
        // Options win over the variable that narrows the chain.
        let ways = match &chosen {
            Some(way) => std::slice::from_ref(way),
            None if has_any(&options.config(""), &CHOICES) => ALL_WAYS,
            None => found.allowed_ways(env),
        };
        found.add_applications(ways, config, env)?;
        if found.is_required {
            return Ok(found);
        }
        let is_cli_chosen = chosen.is_none() && config.contains_key(&Key::UseAzureCli);
        if is_cli_chosen || ways == [Way::Cli] {
            found.add(AzLogin);
        } else if ways.contains(&Way::Managed) {
            let is_offered = found.add_managed(config, env, ways == [Way::Managed])?;
            if is_offered && ways.contains(&Way::Cli) {
                found.add(AzLogin);
            }
        }
        if chosen.is_some() && found.in_order.is_empty() {
            let cause = "the settings lack what the option credential_type asks for";
            return Err(Error::usage(cause));
        }
        found.is_required = is_cli_chosen || chosen.is_some();
        Ok(found)
    }

    fn add(&mut self, principal: impl Principal + 'static) {
        self.in_order.push(Box::new(principal));
    }

    fn add_unsupported(&mut self, name: &'static str, reason: &'static str) {
        self.add(Unsupported { name, reason });
    }

    fn allowed_ways(&mut self, env: &Variables) -> &'static [Way] {
        let variable = "AZURE_TOKEN_CREDENTIALS";
        let value = env.get(variable).unwrap_or_default();
        match value.to_ascii_lowercase().as_str() {
            "" => ALL_WAYS,
            "prod" => &[Way::ServicePrincipal, Way::Workload, Way::Managed],
            "dev" | "azureclicredential" => &[Way::Cli],
            "environmentcredential" => &[Way::ServicePrincipal],
            "workloadidentitycredential" => &[Way::Workload],
            "managedidentitycredential" => &[Way::Managed],
            _ => {
                self.add_unsupported(variable, "it names no supported way, so unset it");
                &[]
            }
        }
    }

    fn add_applications(
        &mut self,
        ways: &[Way],
        config: &Config<Key>,
        env: &Variables,
    ) -> Result<()> {
        let mut proofs = Vec::new();
        if ways.contains(&Way::ServicePrincipal) {
            if let Some(secret) = value_of(config, Key::ClientSecret) {
                proofs.push(Proof::Secret(secret.into()));
            } else if let Some(path) = env.get("AZURE_CLIENT_CERTIFICATE_PATH")
                && !config.contains_key(&Key::UseAzureCli)
            {
                proofs.push(Proof::Certificate(path.into()));
            }
        }
        if ways.contains(&Way::Workload)
            && let Some(path) = value_of(config, Key::FederatedTokenFile)
        {
            proofs.push(Proof::FederatedToken(path.into()));
        }
        // A certificate that has expired must not keep anyone from public data.
        let is_certificate = |proof: &Proof| matches!(proof, Proof::Certificate(_));
        self.is_required = !proofs.iter().all(is_certificate);

        let (Some(tenant_id), Some(client_id)) =
            (config.get(&Key::AuthorityId), config.get(&Key::ClientId))
        else {
            if self.is_required {
                let cause = "a service principal needs both AZURE_CLIENT_ID and AZURE_TENANT_ID";
                return Err(Error::usage(cause));
            }
            return Ok(());
        };
        let count = proofs.len();
        for (position, proof) in proofs.into_iter().enumerate() {
            self.add(Application {
                authority: authority(config),
                tenant_id: tenant_id.clone(),
                client_id: client_id.clone(),
                proof,
                has_other_proof: position + 1 < count,
            });
        }
        Ok(())
    }

    /// `is_chosen` says that the user has asked for the machine's identity and no other.
    ///
    /// Gives false if the store is an emulator, to which no identity is offered unasked.
    fn add_managed(
        &mut self,
        config: &Config<Key>,
        env: &Variables,
        is_chosen: bool,
    ) -> Result<bool> {
        let has = |variable| env.get(variable).is_some();
        let mut selector = selector(config);
        if has("OBO_ENDPOINT") && !is_chosen && !config.contains_key(&Key::MsiEndpoint) {
            self.add_host(&Host::JOB_SUBMITTER, "OBO_ENDPOINT", None, None, env);
            return Ok(true);
        }
        let header = env.get("IDENTITY_HEADER");
        if let Some(endpoint) = value_of(config, Key::MsiEndpoint) {
            self.add(ManagedIdentity {
                host: &Host::NAMED,
                endpoint: parse_endpoint(endpoint)?,
                secret: header.map(String::from),
                selector,
            });
        } else if has("IDENTITY_ENDPOINT") {
            match header {
                Some(_) if has("IDENTITY_SERVER_THUMBPRINT") => {
                    self.add_unsupported("Service Fabric's managed identity", NOT_SUPPORTED);
                }
                None if has("IMDS_ENDPOINT") => {
                    self.add_unsupported("Azure Arc's managed identity", NOT_SUPPORTED);
                }
                Some(_) => self.add_host(
                    &Host::APP_SERVICE,
                    "IDENTITY_ENDPOINT",
                    header,
                    selector,
                    env,
                ),
                None => self.add_host(&Host::NAMED, "IDENTITY_ENDPOINT", None, selector, env),
            }
        } else if has("MSI_ENDPOINT") {
            let secret = env.get("MSI_SECRET");
            let host = match secret {
                Some(_) => &Host::AZURE_ML,
                None => &Host::CLOUD_SHELL,
            };
            if selector.is_none()
                && let Some(id) = env.get("DEFAULT_IDENTITY_CLIENT_ID")
            {
                selector = Some(Selector::Client(id.into()));
            }
            self.add_host(host, "MSI_ENDPOINT", secret, selector, env);
        } else {
            let named = env.get("AZURE_POD_IDENTITY_AUTHORITY_HOST");
            let store = value_of(config, Key::Endpoint).filter(|_| !is_chosen);
            let Some(mut endpoint) = metadata_service(named, store)? else {
                return Ok(false);
            };
            let path = format!("{}{VM_TOKEN_PATH}", endpoint.path().trim_end_matches('/'));
            endpoint.set_path(&path);
            self.add(ManagedIdentity {
                host: &Host::VM,
                endpoint,
                secret: None,
                selector,
            });
        }
        Ok(true)
    }

    /// Adds the identity of the host whose service a variable names.
    fn add_host(
        &mut self,
        host: &'static Host,
        variable: &'static str,
        secret: Option<&str>,
        selector: Option<Selector>,
        env: &Variables,
    ) {
        match parse_endpoint(env.get(variable).unwrap_or_default()) {
            Ok(endpoint) => self.add(ManagedIdentity {
                host,
                endpoint,
                secret: secret.map(String::from),
                selector,
            }),
            Err(_) => self.add_unsupported(variable, "it is not a URL"),
        }
    }
}

/// The way that the option `credential_type` names.
fn chosen_way(config: &Config<Key>) -> Result<Option<Way>> {
    match value_of(config, Key::CredentialType) {
        None | Some("auto") => Ok(None),
        Some("client_secret") => Ok(Some(Way::ServicePrincipal)),
        Some("workload_identity") => Ok(Some(Way::Workload)),
        Some("managed_identity") => Ok(Some(Way::Managed)),
        Some("azure_cli") => Ok(Some(Way::Cli)),
        Some(_) => Err(Error::usage("the option credential_type names no known kind").remedy(
            "write auto, access_key, sas_token, bearer_token, client_secret, workload_identity, \
             managed_identity or azure_cli",
        )),
    }
}

/// The URL of Entra ID, with no `/` at its end.
pub(super) fn authority(config: &Config<Key>) -> String {
    let host = value_of(config, Key::AuthorityHost).unwrap_or(PUBLIC_AUTHORITY);
    let scheme = if host.contains("://") { "" } else { "https://" };
    format!("{scheme}{}", host.trim_end_matches('/'))
}

fn selector(config: &Config<Key>) -> Option<Selector> {
    let get = |key| config.get(&key).cloned();
    get(Key::MsiResourceId)
        .map(Selector::Resource)
        .or(get(Key::ObjectId).map(Selector::Object))
        .or(get(Key::ClientId).map(Selector::Client))
}

pub(super) fn fabric_session(config: &Config<Key>) -> Result<Option<FabricSession>> {
    let keys = [
        Key::FabricTokenServiceUrl,
        Key::FabricWorkloadHost,
        Key::FabricSessionToken,
        Key::FabricClusterIdentifier,
    ];
    let [
        Some(url),
        Some(workload_host),
        Some(session_token),
        Some(cluster),
    ] = keys.map(|key| config.get(&key).cloned())
    else {
        return Ok(None);
    };
    Ok(Some(FabricSession {
        token_service: parse_endpoint(&url)?,
        workload_host,
        session_token,
        cluster,
    }))
}
