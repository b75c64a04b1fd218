"""The color estimator, after Layered Pose: 2D keypoints, lifting to 3D, scale and skinning."""
