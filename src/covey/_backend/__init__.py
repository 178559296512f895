"""Execution of compiled kernels over blocks of rows, on a thread pool or on Dask."""
