"""In a checkout, makes the top-level folder `kernels/` this package.

Another project owns the top-level name. An installed copy has the folder here, and not this file.
"""

from pathlib import Path

__path__ = [str(Path(__file__).parents[1] / "kernels")]
