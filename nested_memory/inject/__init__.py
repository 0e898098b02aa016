"""Decide what an agent is told and when, and put it in its frame."""
