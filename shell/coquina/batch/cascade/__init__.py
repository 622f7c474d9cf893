"""The cascade: the embedded model learns from the large one, and answers what it is sure of."""
