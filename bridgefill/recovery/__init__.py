"""From a record with gaps to fills that can be defended."""
