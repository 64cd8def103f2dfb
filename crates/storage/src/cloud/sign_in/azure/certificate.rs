//! The signed statement with which an application shows that it holds its certificate's key.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use ring::rand::{SystemRandom, generate};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use crate::cloud::sign_in::source::Failure;

const LIFETIME_SECONDS: u64 = 600;

/// A JSON Web Token for the token endpoint at `audience`.
pub(super) fn assertion(pem: &[u8], client_id: &str, audience: &str) -> Result<String, Failure> {
    signed(pem, client_id, audience).ok_or_else(|| {
        let reason = "the file is not PEM with a certificate and its unencrypted RSA key; convert \
            it with `openssl pkcs12 -nodes`, or use `az login --service-principal`";
        Failure::Absent(reason.into())
    })
}

fn signed(pem: &[u8], client_id: &str, audience: &str) -> Option<String> {
    let certificate = CertificateDer::from_pem_slice(pem).ok()?;
    let key = match PrivateKeyDer::from_pem_slice(pem).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok()?,
        other => RsaKeyPair::from_pkcs8(other.secret_der()).ok()?,
    };
    let random = SystemRandom::new();
    let id: [u8; 16] = generate(&random).ok()?.expose();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();

    // Entra ID finds the certificate by this hash, on which no trust rests.
    let thumbprint = digest(&SHA1_FOR_LEGACY_USE_ONLY, &certificate);
    let header = json!({"alg": "RS256", "typ": "JWT", "x5t": BASE64.encode(thumbprint)});
    let claims = json!({
        "aud": audience,
        "iss": client_id,
        "sub": client_id,
        "jti": BASE64.encode(id),
        "iat": now,
        "exp": now + LIFETIME_SECONDS,
    });
    let parts = [header, claims].map(|part| BASE64.encode(part.to_string()));
    let message = parts.join(".");

    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &random,
        message.as_bytes(),
        &mut signature,
    )
    .ok()?;
    Some(format!("{message}.{}", BASE64.encode(signature)))
}
