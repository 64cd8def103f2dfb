//! Which servers' certificates are trusted: those that the system trusts, and the user's own.
//!
//! Certificates are loaded when they are first needed, so plain HTTP needs none, and a variable
//! that names a lost file does no harm to a server that the system trusts.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use shardpack_runtime::{printable, warning};

const UNKNOWN_ISSUER: Error = Error::InvalidCertificate(CertificateError::UnknownIssuer);
/// The DER of the identifier of a name's `CN`.
const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
/// The DER tags of `UTF8String` and `PrintableString`.
const TEXT_TAGS: [u8; 2] = [0x0c, 0x13];

/// The certificates that a client trusts.
#[derive(Debug)]
pub(super) struct Trust {
    pub(super) trusts_system: bool,
    /// Files of PEM certificates, or folders of such files.
    pub(super) bundles: Vec<PathBuf>,
    pub(super) certificates: Vec<CertificateDer<'static>>,
}

impl Trust {
    pub(super) fn into_config(self) -> Result<ClientConfig, Error> {
        let provider = CryptoProvider::get_default();
        let provider =
            provider.ok_or_else(|| Error::General("no cryptography is set up".into()))?;
        let verifier = Verifier {
            trust: self,
            provider: Arc::clone(provider),
            system: OnceLock::new(),
            own: OnceLock::new(),
        };
        let builder = ClientConfig::builder_with_provider(Arc::clone(provider));
        Ok(builder
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth())
    }
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    provider: Arc<CryptoProvider>,
    /// `None` if the system has no certificates, or is not trusted.
    system: OnceLock<Option<rustls_platform_verifier::Verifier>>,
    own: OnceLock<Vec<CertificateDer<'static>>>,
}

impl Verifier {
    fn system(&self) -> Option<&rustls_platform_verifier::Verifier> {
        if !self.trust.trusts_system {
            return None;
        }
        let load = || rustls_platform_verifier::Verifier::new(Arc::clone(&self.provider)).ok();
        self.system.get_or_init(load).as_ref()
    }

    fn own(&self) -> &[CertificateDer<'static>] {
        self.own.get_or_init(|| {
            let mut certificates = self.trust.certificates.clone();
            for path in &self.trust.bundles {
                certificates.extend(load_bundle(path));
            }
            certificates
        })
    }

    /// Whether this very certificate is among the trusted ones.
    fn is_listed(&self, certificate: &CertificateDer<'_>) -> bool {
        self.own().contains(certificate)
            || (self.trust.trusts_system && load_native_certs().certs.contains(certificate))
    }

    /// Checks the dates, the name, and that the user's own certificates vouch for this one.
    ///
    /// What `openssl req -x509` makes calls itself an authority, and may name its host only as the
    /// `CN`. Browsers and webpki refuse both. curl takes both, and so do we for a listed one.
    fn verify_by_own(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.own().iter().cloned());
        let algorithms = self.provider.signature_verification_algorithms.all;
        let signed = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots,
            intermediates,
            now,
            algorithms,
        );
        match signed {
            Ok(()) => {}
            // webpki has checked the dates by then.
            Err(error) if calls_itself_authority(&error) || error == UNKNOWN_ISSUER => {
                if !self.is_listed(certificate) {
                    return Err(UNKNOWN_ISSUER);
                }
            }
            Err(error) => return Err(error),
        }
        match verify_server_name(&parsed, host) {
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented,
                ..
            })) if presented.is_empty()
                && has_common_name(certificate, &host.to_str())
                && self.is_listed(certificate) =>
            {
                Ok(())
            }
            verdict => verdict,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let by_system = match self.system() {
            Some(system) => system.verify_server_cert(certificate, intermediates, host, ocsp, now),
            None => Err(UNKNOWN_ISSUER),
        };
        let Err(refusal) = by_system else {
            return by_system;
        };
        match self.verify_by_own(certificate, intermediates, host, now) {
            Ok(()) => Ok(ServerCertVerified::assertion()),
            // The system may know the issuer, and have a better reason.
            Err(error) if error == UNKNOWN_ISSUER && !calls_itself_authority(&refusal) => {
                Err(refusal)
            }
            Err(error) => Err(error),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let algorithms = &self.provider.signature_verification_algorithms;
        algorithms.supported_schemes()
    }
}

fn load_bundle(path: &Path) -> Vec<CertificateDer<'static>> {
    let loaded = if path.is_dir() {
        load_certs_from_paths(None, Some(path))
    } else {
        load_certs_from_paths(Some(path), None)
    };
    if loaded.certs.is_empty() {
        let path = printable(path.display().to_string());
        let reason = match loaded.errors.first() {
            Some(error) => printable(error.to_string()),
            None => "it holds no PEM certificate".into(),
        };
        warning::report(&format!("{path}: the CA bundle is left out: {reason}"));
    }
    loaded.certs
}

fn calls_itself_authority(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return false;
    };
    other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
}

fn has_common_name(certificate: &CertificateDer<'_>, host: &str) -> bool {
    let Ok(parsed) = webpki::EndEntityCert::try_from(certificate) else {
        return false;
    };
    let subject = parsed.subject();
    for start in 0..subject.len() {
        if let Some([tag, length, rest @ ..]) = subject[start..].strip_prefix(&COMMON_NAME)
            && TEXT_TAGS.contains(tag)
            && let Some(name) = rest.get(..usize::from(*length))
            && name.eq_ignore_ascii_case(host.as_bytes())
        {
            return true;
        }
    }
    false
}
