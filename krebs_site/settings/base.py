from krebs_site.settings.environment import KREBS_CACHE, KREBS_HOME, env  # noqa: F401

SECRET_KEY = env.str("SECRET_KEY", "unset")
DATABASES = {"default": env.db("DATABASE_URL", "postgres:///krebs")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.postgres",
    "memory",
    "tools",
    "agents",
]
