"""Users' R scripts and expressions: running them, and decoding their models and values."""
