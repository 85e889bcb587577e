"""Tables and pages, made from records on disk and nothing else."""
