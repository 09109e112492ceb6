"""A network as a search sees it: tokens go in, and the scores of the next one come out."""

from __future__ import annotations

from typing import Protocol

import numpy as np


class Network(Protocol):
    """A stream of a model's forward pass, which has been given any encoder's inputs."""

    def __call__(self, *pieces: np.ndarray) -> np.ndarray:
        """Take the next tokens, with their mask and positions if it has a mask. Give logits."""

    def repeated(self, count: int) -> Network:
        """Return one in which each row has become `count` rows."""

    def reorder(self, parents: np.ndarray, steps: int) -> None:
        """Let each row go on from another, from which it differs in the last `steps` at most."""


class Decoder:
    """Keeps the positions. `longest` is the number of them that the model has."""

    def __init__(self, network: Network, longest: int | None) -> None:
        self._network, self._longest, self._length = network, longest, 0
        self._positions: np.ndarray | None = None  # Of each row's last token, if there is a mask.

    def read(self, tokens: np.ndarray) -> np.ndarray:
        """Take [rows, steps] more tokens, and return the logits that follow the last."""
        if self._positions is not None:
            positions = self._positions + 1 + np.arange(tokens.shape[1])
            return self._read(tokens, np.ones_like(tokens), positions)
        self._length += tokens.shape[1]
        self._require(self._length)
        return self._network(tokens)[:, -1].astype(np.float32)

    def read_padded(self, prompt: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self._read(prompt, mask, np.where(mask == 0, 0, np.cumsum(mask, axis=1) - 1))

    def _read(self, tokens: np.ndarray, mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
        self._positions = positions[:, -1, None]
        self._require(positions.max() + 1)
        return self._network(tokens, mask, positions)[:, -1].astype(np.float32)

    def _require(self, length: int) -> None:
        if self._longest is not None and length > self._longest:
            raise ValueError(
                f"the text has passed the model's longest position, {self._longest}; "
                "give a shorter prompt or a smaller max_new_tokens"
            )

    def repeat(self, count: int) -> None:
        self._network = self._network.repeated(count)
        if self._positions is not None:
            self._positions = np.repeat(self._positions, count, axis=0)

    def reorder(self, parents: np.ndarray, steps: int) -> None:
        """A row's parent has the same prompt, and so the same position."""
        self._network.reorder(parents, steps)
