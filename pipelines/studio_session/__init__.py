"""What the studio does behind its page: retraining, overlays, feedback and long jobs."""
