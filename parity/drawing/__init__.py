"""The matplotlib primitives and the diagnostic plots, which depend on no regression code."""
