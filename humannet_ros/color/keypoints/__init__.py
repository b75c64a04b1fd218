"""2D keypoints: pre- and postprocessing around the person detector and the part model."""
