"""Converts a language model with its cache and its search, and continues a text.

python examples/generate.py "A tensor array is"
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tensorarray

NAME = "distilbert/distilgpt2"

network = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
network.generation_config.update(num_beams=3, no_repeat_ngram_size=3)
model = tensorarray.load(network, signature="generate")

tokenizer = AutoTokenizer.from_pretrained(NAME)
prompt = tokenizer(" ".join(sys.argv[1:]) or "A tensor array is", return_tensors="pt").input_ids
text = model(input_ids=prompt.numpy(), max_new_tokens=32)

print(tokenizer.decode(text[0]))
expected = network.generate(prompt, max_new_tokens=32)
print("the same tokens as transformers gives:", text.tolist() == expected.tolist())
