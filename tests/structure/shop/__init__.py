"""A small Django project. The test copies it to a folder of its own, and runs it there."""
