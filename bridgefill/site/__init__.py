"""All the files of a site as one record: which belong together, and their recovery."""
