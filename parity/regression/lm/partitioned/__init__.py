"""Linear models of Dask frames. Each partition goes through the code that fits data in memory."""
