"""The functions that users call from their own tests."""
