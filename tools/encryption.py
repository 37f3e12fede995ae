"""Text that is encrypted in the database, with `settings.ENCRYPTION_KEY`."""

import base64
import hashlib
from functools import lru_cache
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import models


@lru_cache(maxsize=2)
def _cipher(key: str | bytes) -> Fernet:
    if not key:
        raise ImproperlyConfigured("ENCRYPTION_KEY is empty, so secrets cannot be stored or read.")
    digest = hashlib.sha256(key.encode() if isinstance(key, str) else key).digest()
    return Fernet(base64.urlsafe_b64encode(digest))


def encrypt(text: str) -> str:
    return _cipher(settings.ENCRYPTION_KEY).encrypt(text.encode()).decode()


def decrypt(token: str) -> str:
    try:
        return _cipher(settings.ENCRYPTION_KEY).decrypt(token).decode()
    except InvalidToken:
        raise ImproperlyConfigured(
            "A stored secret was encrypted with another ENCRYPTION_KEY. Restore the key that it was saved with."
        ) from None


class EncryptedTextField(models.TextField):
    """Plain text in Python, a Fernet token in the column. Empty stays empty, the one value that can be filtered on."""

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> str | None:
        return decrypt(value) if value else value

    def get_prep_value(self, value: Any) -> str | None:
        text = super().get_prep_value(value)
        return encrypt(text) if text else text
