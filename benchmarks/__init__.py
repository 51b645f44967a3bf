"""Measures Pumice's speed, memory and accuracy.

Run `python -m benchmarks.export` once, then `run`, `kernels`, `shapes`, `startup`, `memory` or `accuracy`. `chart`
draws the results of `run`. `soak` and `scaling` build their own graphs, and need no export.
"""
