"""The worker as a service."""
