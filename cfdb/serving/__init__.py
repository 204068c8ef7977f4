"""Answering a Request, in SQL or in memory: score, then mask, then rules, then the cut."""
