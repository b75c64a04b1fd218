std_msgs/Header header
float32 xmin
float32 ymin
float32 xmax
float32 ymax
float32 c
