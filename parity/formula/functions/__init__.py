"""The functions and operators that a formula may use."""
