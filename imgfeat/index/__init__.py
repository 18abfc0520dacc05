"""The region index: how regions are described, stored and found."""
