"""Many items to a call: packing, salvage, deduplication and the classifier."""
