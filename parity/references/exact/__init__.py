"""The exact oracle: least squares in rational arithmetic."""
