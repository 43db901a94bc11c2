"""Which round is promoted, whether it is fit to ship, and the evidence for that."""
