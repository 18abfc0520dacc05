"""What the studio works on: a collection to look at, and labels that are edited and saved."""
