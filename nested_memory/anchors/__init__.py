"""Tie memories to the code that they name, check them against git, and read its history."""
