"""File backends and snapshots."""
