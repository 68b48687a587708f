"""The certificate authorities that a sandbox trusts: the host's, and the registry relay's own."""

import contextlib
import os
import re
import ssl
import tempfile
import warnings
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID

from agent.sandboxes.egress.addresses import literal

SYSTEM_BUNDLES = (
    *("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"),
    *("/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"),
)
BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
VALIDITY = timedelta(days=365)

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")


def host_certificates() -> list[str]:
    """Each authority that the system or the host's variables name, as PEM."""
    named = [Path(os.environ[name]) for name in BUNDLE_VARIABLES if os.environ.get(name)]
    folders = filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep))
    named += [file for folder in folders for file in sorted(Path(folder).glob("*.[0-9]"))]
    system = next((path for path in map(Path, SYSTEM_BUNDLES) if path.is_file()), Path(certifi.where()))
    return _read_certificates([system, *named])


def private_certificates(certificates: list[str]) -> list[str]:
    """Those that are not among the public authorities which runtimes bring with them."""
    public = set(_read_certificates([Path(certifi.where())]))
    return [each for each in certificates if each not in public]


def _read_certificates(files: list[Path]) -> list[str]:
    """Only the certificates, since such a file can hold a private key too."""
    bodies: dict[bytes, None] = {}
    for file in dict.fromkeys(files):
        with contextlib.suppress(OSError):
            bodies |= dict.fromkeys(
                b"\n".join(body.split()) for body in _CERTIFICATE.findall(file.read_bytes())
            )
    return [f"-----BEGIN CERTIFICATE-----\n{body.decode()}\n-----END CERTIFICATE-----\n" for body in bodies]


@lru_cache(maxsize=1)
def java_truststore(bundle: str) -> bytes:
    entries = []
    for number, match in enumerate(_CERTIFICATE.finditer(bundle.encode())):
        # Some old public authorities break today's rules on serial numbers.
        with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
            entries.append(pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(match[0]), b"%d" % number))
    return pkcs12.serialize_java_truststore(entries, serialization.NoEncryption())


class Authority:
    """A certificate authority whose key exists only in this process's memory."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=Sayso registry relay")
        self._contexts: dict[str, ssl.SSLContext] = {}
        usage = x509.KeyUsage(
            False, False, False, False, False, True, True, False, False
        )  # signs certificates
        own = self._draft(self._name, self._key).add_extension(x509.BasicConstraints(True, 0), critical=True)
        self.certificate = self._sign(own.add_extension(usage, critical=True)).decode()

    def context_for(self, host: str) -> ssl.SSLContext:
        """For a server that answers as `host`."""
        if host not in self._contexts:
            key, address = ec.generate_private_key(ec.SECP256R1()), literal(host)
            names: list[x509.GeneralName] = [x509.IPAddress(address) if address else x509.DNSName(host)]
            names += [x509.DNSName("localhost")] if address and address.is_loopback else []
            draft = self._draft(x509.Name.from_rfc4514_string("CN=registry"), key)
            draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
            draft = draft.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
            secret = key.private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
            context = self._contexts[host] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            with tempfile.NamedTemporaryFile(buffering=0) as file:  # `ssl` reads keys only from files
                file.write(secret + self._sign(draft))
                context.load_cert_chain(file.name)
        return self._contexts[host]

    def _draft(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        draft = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number()
        ).not_valid_before(now - timedelta(days=1))
        return (
            draft.not_valid_after(now + VALIDITY)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
        )

    def _sign(self, draft: x509.CertificateBuilder) -> bytes:
        return draft.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
