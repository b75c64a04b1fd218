# One tracked person, in meters and seconds in the frame of the enclosing PersonArray.

# From 1 to 255, kept while the person is tracked. Markers, clouds and TF use the same number.
uint32 id

# Confidence that this is a person, 0 to 1.
float32 score

# The track is confirmed, so it is published as an obstacle.
bool confirmed
# False while the person is occluded or too close; the position is then predicted.
bool seen
# False for a track's first two frames, and while TF is lost.
bool velocity_valid

# standing, sitting, crouching or lying.
string posture

# Upright box around the completed body: x is where the person faces, z is up.
geometry_msgs/Pose box_center
# Full extents along the box's own axes.
geometry_msgs/Vector3 box_size

# The filtered center of the torso.
geometry_msgs/Point position
# Along the floor; zero unless valid.
geometry_msgs/Vector3 velocity
# Row-major 6x6, of position and then velocity.
float64[36] covariance
# Where position is expected after 0.25 s, 0.5 s, and so on to 1.5 s.
geometry_msgs/Point[] path

# Always 15: pelvis, neck, head, then shoulder, elbow, wrist, hip, knee, ankle, left side first.
Joint[] joints
