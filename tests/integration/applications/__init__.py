"""Real clients and frameworks, unchanged, on a primary with a replica."""
