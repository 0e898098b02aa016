"""Open a database for use: migrate it, pool its connections, or read it without waiting."""
