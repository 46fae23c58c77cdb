"""Files as people save them, into plain arrays and names."""
