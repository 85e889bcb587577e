"""The right answer to each sample, and the comparison with it that both tasks share."""
