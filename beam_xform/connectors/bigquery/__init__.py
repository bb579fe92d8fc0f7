"""A BigQuery dataset as a target."""
