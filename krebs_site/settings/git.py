"""Where branches are published."""

import re

from django.core.exceptions import ImproperlyConfigured

from krebs_site.settings.environment import env

KREBS_GITHUB_URL = env.str("KREBS_GITHUB_URL", "https://github.com").strip().rstrip("/")
if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?", KREBS_GITHUB_URL):
    raise ImproperlyConfigured("KREBS_GITHUB_URL is not an address without a path. Write it like https://github.com.")
