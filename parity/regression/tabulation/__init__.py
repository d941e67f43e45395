"""Tables of several fits side by side."""
