"""What users did, as arrays: ids, values, times, events and baskets."""
