"""What columns and cells mean: roles, ids, numbers and times."""
