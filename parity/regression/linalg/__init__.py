"""The least-squares solvers, and the per-row results of a solution. docs/solver.md describes the methods."""
