"""A graph in, loops out: each op's loop form, and the choice of what is stored and shared."""

from .walk import Lowered, is_claimed, is_native, lower

__all__ = ["Lowered", "is_claimed", "is_native", "lower"]
