"""Reading and writing ROS 1, sqlite3 and MCAP bags without ROS."""
