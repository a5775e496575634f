"""Exact mode for PyTorch: the engine's kernels under an unmodified program. docs/exact.md describes it."""
