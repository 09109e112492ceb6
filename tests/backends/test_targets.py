"""A new target is one entry in the table."""

import json

import pytest
from onnx import parser

import tensorarray
from tensorarray.targets import LINUX, TARGETS, Target

PRODUCT = """<ir_version: 8, opset_import: ["": 17]>
g (float[n, 64] x, float[64, 64] w) => (float[n, 64] y) { y = MatMul(x, w) }"""


def test_an_entry_is_enough_to_export(monkeypatch, tmp_path):
    pytest.importorskip("ziglang")
    entry = Target("ppc64le", LINUX, "powerpc64le", pointer_bytes=8, vector_bytes=16, registers=32)
    monkeypatch.setitem(TARGETS, entry.name, entry)
    tensorarray.export(parser.parse_model(PRODUCT), tmp_path / "net", targets=entry.name)
    assert json.loads((tmp_path / "net/model.json").read_text())["targets"] == [entry.name]
    assert (tmp_path / "net/libnet.so").read_bytes()[18] == 21  # ELF's number for PowerPC.
