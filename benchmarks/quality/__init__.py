"""How good cfdb's lists and predictions are, against its peers' on real data."""
