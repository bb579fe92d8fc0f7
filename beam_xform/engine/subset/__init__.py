"""Chooses the rows of a subset by their keys, and reads only those."""
