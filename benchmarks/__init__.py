"""Each module's ``run(workspace)`` gives named figures; docs/results.md holds the current ones."""
