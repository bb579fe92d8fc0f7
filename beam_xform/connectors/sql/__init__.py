"""What the SQL databases share. Each engine's own folder has the rest."""
