"""Whom Krebs trusts over TLS, and the authority with which a sandbox's proxy answers for a host."""

import os
import re
import ssl
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING

from tools.memory_file import memory_file

if TYPE_CHECKING:
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
# Programs that ignore the first have a variable of their own.
BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE"),
    *("CARGO_HTTP_CAINFO", "DENO_CERT"),
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_NAME = "Krebs sandbox"


@cache
def tls() -> ssl.SSLContext:
    """Built once, since reading the system's certificates is slow."""
    return ssl.create_default_context()


@cache
def trusted_certificates() -> bytes:
    """Only the certificates, since the server's own file may hold a key too."""
    files = [Path(name) for name in (*SYSTEM_BUNDLES, ssl.get_default_verify_paths().cafile) if name]
    found = (each for file in files if file.is_file() for each in _CERTIFICATE.findall(file.read_bytes()))
    return b"".join(each + b"\n" for each in dict.fromkeys(found))


class Authority:
    """One command's own. Only that command trusts it, and its key is never written to a disk."""

    def __init__(self) -> None:
        from cryptography import x509
        from cryptography.hazmat.primitives.asymmetric import ec

        self._key, self._host_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self._contexts: dict[str, ssl.SSLContext] = {}
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self._certificate = self._sign(_NAME, self._key, x509.BasicConstraints(True, 0), signs_certificates)

    def environment(self, folder: Path) -> dict[str, str]:
        """Writes the certificates to trust into a folder that the command sees, and names them."""
        own, bundle = folder / "authority.crt", folder / "authorities.crt"
        own.write_bytes(self._certificate)
        bundle.write_bytes(self._certificate + trusted_certificates())
        return dict.fromkeys(BUNDLE_VARIABLES, str(bundle)) | {"NODE_EXTRA_CA_CERTS": str(own)}

    def answering_for(self, host: str) -> ssl.SSLContext:
        if host not in self._contexts:
            self._contexts[host] = self._new_context(host)
        return self._contexts[host]

    def _new_context(self, host: str) -> ssl.SSLContext:
        from cryptography import x509
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

        name: x509.GeneralName
        try:
            name = x509.IPAddress(ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        serves = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH])
        certificate = self._sign(host[-64:], self._host_key, x509.SubjectAlternativeName([name]), serves)
        key = self._host_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # OpenSSL takes a key only from a file.
        with os.fdopen(memory_file(certificate + key)) as file:
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context

    def _sign(self, subject: str, key: "EllipticCurvePrivateKey", *extensions: "x509.ExtensionType") -> bytes:
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization

        issuer, named = (x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, n)]) for n in (_NAME, subject))
        start, public = datetime.now(UTC) - timedelta(days=1), key.public_key()
        draft = x509.CertificateBuilder(
            issuer, named, public, x509.random_serial_number(), start, start + timedelta(days=365)
        )
        # Python 3.13 refuses a certificate without these.
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(public),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            draft = draft.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
        return draft.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
