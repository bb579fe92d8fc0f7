"""Reading, staging, committing and verifying, as plain functions that a pipeline maps."""
