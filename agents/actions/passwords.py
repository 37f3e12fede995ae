from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.db import transaction

from agents import audit
from agents.announcements import announce_change
from agents.errors import validating


@transaction.atomic
def set_password(user: User, password: str) -> None:
    """A person's own. Their sessions end with the old one, and so do the sockets of those."""
    with validating("password"):
        validate_password(password, user)
    user.set_password(password)
    user.save(update_fields=["password"])
    audit.record(user, "password.change", user)
    announce_change("access")
