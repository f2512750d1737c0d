"""Reading pictures, their descriptors, votes over tiles, and segmentation."""
