"""Metrics, spans and retention. docs/monitoring.md describes them."""

from django.core.exceptions import ImproperlyConfigured

from krebs_site.settings.environment import env

KREBS_METRICS_TOKEN = env.str("KREBS_METRICS_TOKEN", "").strip()
if 0 < len(KREBS_METRICS_TOKEN) < 16:
    raise ImproperlyConfigured(
        "KREBS_METRICS_TOKEN has fewer than 16 characters. Make one with `openssl rand -hex 24`."
    )

KREBS_TRACING = any(env.str(f"OTEL_EXPORTER_OTLP_{name}", "") for name in ("ENDPOINT", "TRACES_ENDPOINT"))

# 0 keeps everything.
KREBS_RETENTION_DAYS = env.bounded("KREBS_RETENTION_DAYS", 0, 0, 36_500)
