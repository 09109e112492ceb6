"""The parts of a `wasm32` export: its module, and the npm package around that."""
