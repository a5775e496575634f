"""Importing these fills in the table of rules."""

from . import (  # noqa: F401
    activations,
    algebra,
    arithmetic,
    collectives,
    convolution,
    detection,
    draws,
    embeddings,
    functions,
    losses,
    norms,
    ordering,
    pooling,
    products,
    ranges,
    reductions,
    resampling,
    scatters,
)
