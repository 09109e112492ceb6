"""Limits on what a model may ask for. Each is far above what real models need."""

MAX_CONSTANT_BYTES = 2**31  # Protobuf's own limit, so only a declared shape can exceed it.
MAX_NODES = 2_000_000  # Counted after calls are inlined.
MAX_TRACED_NODES = 300_000  # Of Python code, which cannot be counted before it has run.
MAX_LOOP_DEPTH = 16  # Python compiles at most 20 nested loops.
MAX_BLOCK_DEPTH = 48  # Loops and branches together.
MAX_CALL_DEPTH = 64
MAX_RANK = 64  # NumPy's own limit.
MAX_OUTPUTS = 100_000  # Of one node.
MAX_DIM = 2**47  # No address space holds a longer axis.
