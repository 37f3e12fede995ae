"""File backends and snapshots."""

from krebs_site.settings.environment import env

SNAPSHOT_MAX_FILE_MB = env.int("SNAPSHOT_MAX_FILE_MB", 50)
SNAPSHOT_MAX_MB = env.int("SNAPSHOT_MAX_MB", 2048)
SNAPSHOT_MAX_FILES = env.int("SNAPSHOT_MAX_FILES", 300_000)
SNAPSHOT_KEEP_DAYS = env.int("SNAPSHOT_KEEP_DAYS", 30)
SNAPSHOT_KEEP_MB = env.int("SNAPSHOT_KEEP_MB", 8192)
