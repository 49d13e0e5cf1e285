"""The most that a submitted net may need. A WideResNet-70-16 and a ViT-L/14 at 224 x 224 fit."""

OPSETS = range(7, 25)
NODES = 10_000
DIMENSIONS = 8
MULTIPLY_ADDS = 100 * 10**9
"""The multiply-adds for one image."""
MEMORY = 2 * 2**30
"""Bytes of all the values that are computed for one image."""
COMPUTED_CONSTANTS = 256 * 2**20
"""Bytes of the constants that the graph computes, beyond twice the bytes of those that it stores."""
BATCH_MEMORY = 4 * 2**30
"""A batch is split so that the values of each part stay within this many bytes."""
