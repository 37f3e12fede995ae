"""Forms that both the pages and Django admin show."""
