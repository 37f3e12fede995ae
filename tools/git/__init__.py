"""Clones, their commits, and publishing them. Git runs on a repository that an agent can change only in the sandbox."""
