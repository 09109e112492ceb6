"""The searches of `signature="generate"`, as plain Python that is compiled with the network.

They follow transformers' rules, and know nothing of any framework or architecture.
"""
