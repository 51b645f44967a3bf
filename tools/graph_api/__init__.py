"""The graph API through ctypes, for the tests and the benchmarks."""
