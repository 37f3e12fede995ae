"""Krebs beside other durable agent runtimes. docs/performance.md has the method and the figures."""
