"""Playing episodes in a simulator, and what is measured of them."""
