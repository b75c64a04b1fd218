# All people in one frame. Empty means that nobody was detected; an unusable image gives no message.

# The image's stamp. The frame is fixed_frame once TF is available, and the optical frame before.
std_msgs/Header header

Person[] people
