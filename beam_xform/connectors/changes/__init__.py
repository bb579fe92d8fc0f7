"""What all change logs share, and all the targets that apply them."""
