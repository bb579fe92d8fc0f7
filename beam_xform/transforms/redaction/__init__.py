"""What `redact` looks for in free text, and how it cuts that out."""
