"""The REST API."""

from krebs_site.settings.environment import env

KREBS_API_RATE = env.bounded("KREBS_API_RATE", 12_000, 1, 10_000_000)
# Room for the longest task, with every character escaped.
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 1024 * 1024

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "krebs_site.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_THROTTLE_CLASSES": ["krebs_site.api.throttling.RequestsPerMinute"],
    "DEFAULT_PARSER_CLASSES": ["krebs_site.api.parsing.BoundedJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "krebs_site.api.paging.Pages",
    "DEFAULT_SCHEMA_CLASS": "krebs_site.api.schema.Schema",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "krebs_site.api.errors.answer_error",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
    "URL_FORMAT_OVERRIDE": None,
    # An error may quote its input, and UTF-8 cannot carry a lone surrogate.
    "UNICODE_JSON": False,
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Krebs",
    "DESCRIPTION": "Send `Authorization: Bearer TOKEN`. `krebs token USER` prints a token.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1/",
    "COMPONENT_SPLIT_REQUEST": True,
    # Choices stay beside their field: many resources have a `status` or a `kind`, each with its own.
    "POSTPROCESSING_HOOKS": [],
}
