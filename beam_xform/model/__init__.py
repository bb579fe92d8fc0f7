"""What every layer speaks of: chunks, changes, the catalogue, paths, types and findings."""
