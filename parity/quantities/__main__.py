"""`python -m parity.quantities` prints the definitions that r_scripts/lm.R reads when it is run by hand."""

from parity.quantities import get_r_definitions

if __name__ == "__main__":
    print(*get_r_definitions(), sep="\n")
