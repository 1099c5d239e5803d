"""The private kernels of torch, and their timing."""
