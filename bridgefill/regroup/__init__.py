"""Entropies, and the rules that group modes by them."""
