"""CSV and Parquet in and out."""
