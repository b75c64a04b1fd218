# One joint of a skeleton. Occluded joints are estimated too.

# pelvis, neck, head, or left_/right_ + shoulder, elbow, wrist, hip, knee, ankle.
# Left and right are the person's own.
string name

# The joint's REP-155 frame. Standing with arms down: x forward, y left, z up.
geometry_msgs/Pose pose

# Column and row in the input image; they may lie outside it.
float32 u
float32 v

# Probability that the camera sees the body at this joint.
float32 visibility
