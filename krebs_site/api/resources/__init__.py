"""A module for each resource. All are imported at the start, and each `Resource` with a `route` is served."""
