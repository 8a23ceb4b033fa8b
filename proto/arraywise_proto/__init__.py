"""The wire contract as Python code, and its translation to and from numpy."""
