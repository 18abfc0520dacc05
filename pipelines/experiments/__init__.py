"""The experiments of van der Werf's thesis and of Lerner et al.; see docs/papers.md."""
