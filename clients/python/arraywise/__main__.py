"""`python -m arraywise` is the `arraywise` command."""

from arraywise.cli import main

if __name__ == "__main__":
    main(prog_name="arraywise")
