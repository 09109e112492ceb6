"""Numba code over plain buffers. It knows nothing of tensor arrays, graphs or models."""
