"""Measures Pumice's speed and accuracy. Run `python -m benchmarks.export` once, then `run`, `shapes` or `accuracy`."""
