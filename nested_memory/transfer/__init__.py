"""Bring memories in and take them out: import, export, backups, sync and sharing."""
