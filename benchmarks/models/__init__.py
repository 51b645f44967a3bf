"""What the benchmarks run: the models, their inputs, and the files that hold them."""
