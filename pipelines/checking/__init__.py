"""A true score for a model's maps, from a few hundred random points that a person names."""
