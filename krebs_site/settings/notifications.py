"""Mail."""

from django.core.exceptions import ImproperlyConfigured

from krebs_site.settings.environment import env

KREBS_MAIL_URL = env.str("KREBS_MAIL_URL", "").strip()
if KREBS_MAIL_URL and not KREBS_MAIL_URL.startswith(("mailto://", "mailtos://")):
    raise ImproperlyConfigured(
        "KREBS_MAIL_URL is not a mail server's address. Write it like mailtos://USER:PASSWORD@HOST:587?from=ADDRESS."
    )
