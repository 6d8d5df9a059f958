"""Split signals into modes that sum to them."""
