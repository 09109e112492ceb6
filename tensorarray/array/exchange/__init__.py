"""Kernels over the tensors of other libraries, which they read through DLPack."""
