"""What `inspect` and `decompose` say of a file."""
