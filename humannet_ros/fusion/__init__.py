"""Fusion of depth detections and color detections into one `Person` for each person."""
