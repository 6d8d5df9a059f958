"""Kinds of channel: what the user declares of them, and what their readings show."""
