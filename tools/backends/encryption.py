"""AES-256-GCM for file contents, under a key derived from the site's."""

import errno
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings
from django.utils.encoding import force_bytes

HEADER = b"\0krebs-aesgcm-1\0"
NONCE_BYTES = 12
TAG_BYTES = 16
OVERHEAD = len(HEADER) + NONCE_BYTES + TAG_BYTES


def cipher() -> AESGCM:
    return AESGCM(HKDF(SHA256(), 32, salt=None, info=b"krebs files").derive(force_bytes(settings.ENCRYPTION_KEY)))


def encrypt(content: bytes) -> bytes:
    nonce = os.urandom(NONCE_BYTES)
    return HEADER + nonce + cipher().encrypt(nonce, content, HEADER)


def decrypt(sealed: bytes) -> bytes:
    start = len(HEADER) + NONCE_BYTES
    try:
        return cipher().decrypt(sealed[len(HEADER) : start], sealed[start:], sealed[: len(HEADER)])
    except (InvalidTag, ValueError):
        raise OSError(errno.EBADMSG, "it was altered, or was not encrypted with this site's key") from None
