"""Compares the kernels that two builds of Pumice generate. It needs no GPU: see `__main__.py`."""
