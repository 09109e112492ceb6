"""The loop IR, and the builder that writes it. Nothing here knows of the graph."""
