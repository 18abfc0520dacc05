"""Training the spatial stage in torch. `imgfeat.engine.spatial` runs it without."""
