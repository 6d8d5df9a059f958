"""Many files, on local processes or Dask."""
