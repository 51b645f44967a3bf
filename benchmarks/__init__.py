"""Measures Pumice's speed, memory and accuracy.

Run `python -m benchmarks.export` once, then `run`, `kernels`, `shapes`, `startup`, `memory`, `accuracy` or `quantized`.
`chart` draws the results of `run`. `operators`, `decoding`, `soak` and `scaling` build their own graphs, and
`applications` replays what `record` has saved.
"""
