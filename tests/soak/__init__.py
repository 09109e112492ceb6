"""Seeded random programs and networks. `TENSORARRAY_SOAK=5000 pytest tests/soak` runs that many."""

import os

COUNT = int(os.environ.get("TENSORARRAY_SOAK", "0"))
