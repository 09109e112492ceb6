"""What the commands write loses nothing that was there."""

import io
import os
import threading
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from tensorarray.cli import main
from tensorarray.deploy.staging import staged_folder

X = np.float32([1, 2])


def save(text, **weights):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]> g ' + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    Path("m.data").unlink(missing_ok=True)
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)


def run(target, model="m.onnx"):
    return main(["run", model, "--data", "x.npy", "--no-jit", "--trust", "-o", str(target)])


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("(float[2] x) => (float[2] y) {y = Mul(x, w)}", w=np.float32([2, 3]))
    np.save("x.npy", X)


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("source, own", [("m.onnx", "m.data"), ("out", "out/weights.safetensors")])
def test_run_keeps_off_the_models_files(source, own, link, capsys):
    assert main(["convert", "m.onnx", "-o", "out", "--no-jit"]) == 0
    before = Path(own).read_bytes()
    if link:
        link(own, "other")
    assert run("other" if link else own, source) == 1
    assert "choose another file" in capsys.readouterr().err
    assert Path(own).read_bytes() == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_run_writes_through_a_link(link):
    Path("real.npz").write_text("an earlier result")
    link("real.npz", "link.npz")
    assert run("link.npz") == 0
    assert os.path.samefile("link.npz", "real.npz")
    assert np.load("real.npz")["y"].tolist() == [2, 6]


def test_run_writes_into_a_pipe():
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_bytes()))
    reader.daemon = True
    reader.start()
    assert run("pipe") == 0
    reader.join()
    assert Path("pipe").is_fifo()
    assert np.load(io.BytesIO(received[0]))["y"].tolist() == [2, 6]


def test_a_sequence_and_a_tensor_do_not_collide(capsys):
    save("(float[2] x) => (seq(float[2]) y, float[2] y_0) {y = SequenceConstruct(x) y_0 = Neg(x)}")
    assert run("out.npz") == 0
    saved = {key: value.tolist() for key, value in np.load("out.npz").items()}
    assert saved == {"y_0": [-1, -2], "y__0": [1, 2]}
    assert "saved as 'y_'" in capsys.readouterr().err


def test_converting_into_the_current_folder_keeps_it(monkeypatch):
    os.mkdir("here")
    monkeypatch.chdir("here")
    for _ in range(2):
        assert main(["convert", "../m.onnx", "-o", ".", "--no-jit", "--force"]) == 0
        assert os.path.samefile(".", "../here")
        assert "graph.py" in os.listdir()


def test_a_run_keeps_off_the_hidden_folder_of_another():
    with staged_folder(Path("first")) as staging:
        (staging / "file").write_text("kept")
        with staged_folder(Path("second")):
            pass
    assert Path("first/file").read_text() == "kept"
