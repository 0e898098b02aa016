"""All SQL: the connection, numbered migrations, and a module for each subject."""
