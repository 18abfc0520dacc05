"""Running a job over a folder of images: batches, the journal, and what may be overwritten."""
