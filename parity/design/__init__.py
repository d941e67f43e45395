"""The model frame, the design specification and the model matrix."""
