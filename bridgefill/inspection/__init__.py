"""What `inspect` says of a file: how it was read, its gaps and faults, and its availability."""
