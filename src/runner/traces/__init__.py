"""What a run or a unit read and wrote, and whether all of that is still as it was."""
