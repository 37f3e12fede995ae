"""The durable loop."""

from krebs_site.settings.environment import env

# A worker that is silent for this long loses its runs.
KREBS_LEASE_SECONDS = env.float("KREBS_LEASE_SECONDS", 8.0)
# How long a stopping worker lets steps finish before it hands their runs over.
KREBS_HANDOVER_SECONDS = env.float("KREBS_HANDOVER_SECONDS", 8.0)
KREBS_DEFAULT_MODEL = env.str("KREBS_DEFAULT_MODEL", "")
