"""A model converted by tensorarray. Call `model(...)`; its code is in graph.py."""

from tensorarray.runtime import open_model

model = open_model(__file__)
