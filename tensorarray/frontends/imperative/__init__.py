"""Turns code that changes things in place, as TorchScript and Python do, into a graph of values.

`values` has what a variable may hold, and `memory` follows changes and views. `flow` builds loops
and branches, whose paths `merging` joins. `state` keeps what one call leaves for the next.
"""
