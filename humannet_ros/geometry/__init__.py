"""Camera models, transforms, boxes, the floor and the skeleton."""
