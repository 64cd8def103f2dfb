"""Certificates, and a relay that speaks TLS with them."""

import ipaddress
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .relay import Relay

TLS_HANDSHAKE = b"\x16"


@dataclass(frozen=True)
class Certificate:
    path: Path
    key: ec.EllipticCurvePrivateKey
    name: x509.Name


def private_pem(key) -> bytes:
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def certificate(
    path: Path, common_name: str, hosts=(), issuer: Certificate | None = None, days: int = 1
) -> Certificate:
    """Without an issuer it signs itself and is an authority, like one by `openssl req -x509`."""
    key = ec.generate_private_key(ec.SECP256R1())
    made = Certificate(path, key, x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)]))
    signer, now = issuer or made, datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=signer.name,
        subject_name=made.name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=7),
        not_valid_after=now + timedelta(days=days),
    )
    builder = builder.add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
    if hosts:
        names = [
            x509.IPAddress(ipaddress.ip_address(h)) if h[0].isdigit() else x509.DNSName(h) for h in hosts
        ]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    path.write_bytes(builder.sign(signer.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    path.with_suffix(".key").write_bytes(private_pem(key))
    return made


def speak_tls(relay: Relay, shown: Certificate) -> None:
    """The relay then takes TLS besides plain HTTP. As an HTTPS proxy it plays every host itself."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(shown.path, shown.path.with_suffix(".key"))

    class Handler(relay.RequestHandlerClass):
        def handle(self):
            # A client that does not trust the certificate hangs up.
            with suppress(OSError):
                self.start_tls()
                super().handle()
            self.request.close()

        def start_tls(self):
            if self.request.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE:
                self.request = context.wrap_socket(self.request, server_side=True)
                self.setup()

        def do_CONNECT(self):
            self.send_response_only(200)
            self.end_headers()
            self.start_tls()
            self.close_connection = False

    relay.RequestHandlerClass = Handler
