"""Rendering of findings as terminal text, HTML, Markdown, JSON and JUnit XML."""
