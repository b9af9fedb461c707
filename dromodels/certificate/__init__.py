"""Our own arithmetic on the user's data, from which every status comes."""
