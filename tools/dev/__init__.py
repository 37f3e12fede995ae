"""Runs a project's own test runner, linter and formatter in the sandbox, and reads their reports."""
