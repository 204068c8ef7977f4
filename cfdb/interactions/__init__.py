"""What users did, as arrays: ids, values, times, events and baskets."""

END_OF_TIME = 2**62  # in microseconds since 1970
