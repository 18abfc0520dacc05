"""What trains the neural extractors: layers, losses, optimisers and starting weights."""
