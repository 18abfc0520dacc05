"""The built-in filters: one module for each family, and the 9x9 window that they share."""
