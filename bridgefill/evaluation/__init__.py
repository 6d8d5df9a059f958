"""Hide readings, and score what comes back."""
