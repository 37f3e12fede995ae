"""What agents learn from their runs, and what they recall for the next."""
