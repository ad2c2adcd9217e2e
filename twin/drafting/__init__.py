"""Drafts a site file from a user's recordings. What is guessed says so; what cannot be is left open."""
