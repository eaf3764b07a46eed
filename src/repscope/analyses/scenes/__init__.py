"""What the analyses that show designs share: the images, and their pass through a model."""
