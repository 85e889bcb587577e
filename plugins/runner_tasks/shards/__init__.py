"""WebDataset shards and folders of images as samples, shared by the image tasks."""
