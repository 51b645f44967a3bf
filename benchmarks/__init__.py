"""Measures Pumice's speed, memory and accuracy. `python -m benchmarks --help` lists what it can do."""
