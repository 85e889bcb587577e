"""Pipelines and jobs: beside DVC and Snakemake, at scale, and against an oracle."""
