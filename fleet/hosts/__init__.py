"""A fleet on many hosts: its server, its controllers, their status, and Dask clusters."""
