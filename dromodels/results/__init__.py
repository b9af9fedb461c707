"""What a solve returns: the solution and its worst-case distribution, and how they print."""
