"""The main job for one record."""
