"""Small random models, and their comparison with transformers' `generate`."""

import numpy as np
import torch

import tensorarray
from tests.frontends.torch.test_transformers import ARCHITECTURES, PAIRED_TEXT, transformers
from tests.support.compare import assert_native

FAMILIES = {name: sizes for name, (sizes, _) in ARCHITECTURES.items()}
FAMILIES["M2M100ForConditionalGeneration"] = PAIRED_TEXT  # It keeps its positions as state.
MASKED = ["input_ids", "attention_mask"]
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}


def small(family, sizes=None, **settings):
    name = next(x for x in FAMILIES if x.startswith(family))
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    module = kind(kind.config_class(**FAMILIES[name] | TOKENS | (sizes or {}))).eval()
    with torch.no_grad():  # As they start, they would only repeat one token.
        for weight in module.parameters():
            weight += 0.3 * torch.randn_like(weight)
    module.generation_config = transformers.GenerationConfig(**TOKENS | settings)
    return module


def converted(module, inputs=None, **options):
    model = tensorarray.load(module, inputs, signature="generate", **options)
    assert_native(model)
    return model


def prompts(batch, length, *, masked=False, seed=0):
    """Some hold the padding token, from which `generate` may make a mask of its own."""
    ids = np.random.default_rng(seed).integers(0, 40, (batch, length))
    ids[:, -1] = np.maximum(ids[:, -1], 3)
    mask = (np.arange(length) >= 2 * np.arange(batch)[:, None] % length).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask} if masked else {"input_ids": ids}


def assert_generates(model, module, inputs, count):
    given = {name: torch.from_numpy(x) for name, x in inputs.items()}
    expected = module.generate(**given, max_new_tokens=count).numpy()
    np.testing.assert_array_equal(model(**inputs, max_new_tokens=count), expected, strict=True)
    return expected
