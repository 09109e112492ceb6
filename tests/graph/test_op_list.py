"""The documented ops and the runtime's frozen names match the code."""

import re
from pathlib import Path

from docs.generate_ops import PAGE, page
from tensorarray import runtime
from tensorarray.graph.ops import OPS


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), f"run {Path('docs/generate_ops.py')}"


def test_ops_call_only_what_the_runtime_exports():
    templates = " ".join(op.source for op in OPS.values() if isinstance(op.source, str))
    assert set(re.findall(r"\brt\.(\w+)", templates)) <= set(runtime.__all__)
