std_msgs/Header header
uint8 posture
