# One change in a tracked person's state.

# The stamp of the frame that reports it. The frame is that of PersonArray.
std_msgs/Header header

# entered, left, fell, got_up or hand_raised
string type

# Person.id
uint32 id

# Center of the torso; for a person who is not detected, their last position.
geometry_msgs/Point position
