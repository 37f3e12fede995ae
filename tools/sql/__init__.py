"""The engines behind `code.sql`."""
