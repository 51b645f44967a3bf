"""Makes the examples importable, and keeps them off any Ray cluster of the user's."""

import os
import sys

from application_support import EXAMPLES

sys.path.append(str(EXAMPLES))
os.environ.pop("RAY_ADDRESS", None)
