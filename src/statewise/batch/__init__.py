"""The main job on every record in a folder, on local cores or a Dask cluster."""
