"""Each module's ``run(bench)`` gives named figures; docs/results.md holds the current ones."""
