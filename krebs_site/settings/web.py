"""Pages, sign-in and browser security."""

from pathlib import Path
from urllib.parse import urlsplit

from krebs_site.settings.base import KREBS_URL
from krebs_site.settings.environment import env

# The wheel carries templates and static files inside the package; a checkout has them beside it.
_package = Path(__file__).resolve().parent.parent
_assets = _package if (_package / "templates").is_dir() else _package.parent

ROOT_URLCONF = "krebs_site.urls"
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    urlsplit(KREBS_URL).hostname,
    *env.list("ALLOWED_HOSTS", default=[]),
]
CSRF_TRUSTED_ORIGINS = [KREBS_URL]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
# Files are served from where they lie, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True
