"""cv_augment and its loader against a queue of OpenCV processes, and against PyTorch."""
