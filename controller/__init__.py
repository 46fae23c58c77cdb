"""One site's worker: its data, its local training, and the loop that steers its surface."""
