"""The parts of recording and replay that need tolerances."""
