"""The benchmarks themselves, one for each verb of the command that measures something."""
