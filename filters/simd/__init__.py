"""Vector code for numba kernels, and the buffers whose raw addresses they take."""
