"""The jobs behind the studio: a live model, its feedback and overlays, and long errands."""
