"""How the benchmarks measure: providers, child processes, timing, reference results and tables."""
