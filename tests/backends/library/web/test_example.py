"""The page in examples/web, with a briefly trained model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from examples.web import train
from tests.support.browser import browser
from tests.support.tools import require

OFFLINE = """(async () => {
  const context = new OfflineAudioContext(1, 12800, 48000);
  const read = async (path) => (await fetch(path)).arrayBuffer();
  await context.audioWorklet.addModule("processor.js");
  const processorOptions = { bytes: await read("denoiser/denoiser.wasm") };
  const node = new AudioWorkletNode(context, "denoiser", { numberOfOutputs: 2, processorOptions });
  const buffer = await context.decodeAudioData(await read("noisy.wav"));
  const source = new AudioBufferSourceNode(context, { buffer });
  source.connect(node).connect(context.destination, 1);
  source.start();
  const { delay } = await (await import("./denoiser/denoiser.mjs")).create();
  const output = (await context.startRendering()).getChannelData(0);
  return [[...buffer.getChannelData(0).slice(0, 12800)], [...output.slice(delay)]];
})()"""
# Waits for an error, or until both plots show the spectrum of some sound.
PLOTTED = """(async () => {
  const isDrawn = (x) => x.getContext("2d").getImageData(0, 100, 960, 120).data.some(Boolean);
  const status = document.getElementById("status");
  const plays = () => status.textContent.startsWith("Playing");
  while (!status.className && !(plays() && [...document.querySelectorAll("canvas")].every(isDrawn)))
    await new Promise((resolve) => setTimeout(resolve, 50));
  return status.textContent;
})()"""


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    require("ziglang", "chromium")
    folder, model = tmp_path_factory.mktemp("example"), train.trained(steps=3)
    for name in ("index.html", "processor.js"):
        shutil.copy(Path(train.__file__).with_name(name), folder)
    train.write(model, folder)
    with browser(folder, tmp_path_factory.mktemp("profile")) as page:
        page.open("index.html")
        yield page, model, folder


def test_the_worklet_gives_what_pytorch_gives(example):
    page, model, _ = example
    noisy, clean = map(np.float32, page.evaluate(OFFLINE))
    expected = model(torch.from_numpy(noisy)).detach().numpy()
    assert len(clean) > 10_000
    np.testing.assert_allclose(clean, expected[: len(clean)], atol=1e-5)


def test_it_plots_a_file_and_the_microphone(example):
    page, _, folder = example
    page.choose_file("#file", folder / "noisy.wav")
    assert page.evaluate(PLOTTED).startswith("Playing noisy.wav")
    page.evaluate("document.getElementById('microphone').click()")
    assert page.evaluate(PLOTTED).startswith("Playing the microphone")
    page.choose_file("#file", folder / "index.html")
    assert page.evaluate(PLOTTED).startswith("Cannot play index.html")
