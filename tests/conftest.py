"""Keeps the tests out of the user's cache folder. Those that count compiled shaders also need it empty."""

import os

os.environ["PUMICE_CACHE_DISABLE"] = "1"
