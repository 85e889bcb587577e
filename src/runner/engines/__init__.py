"""What runs units. An engine decides where and when, and nothing else."""
