"""Whole jobs, run on Dask."""
