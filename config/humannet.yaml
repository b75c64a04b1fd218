# Every parameter of the perception node, at its default.
# Copy this file, edit it, and pass it with params_file:=. Omitted parameters keep these values.
/**:
  ros__parameters:
    # Which images to use: depth, color, rgbd (both), or auto, which uses what is published.
    # Only color publishes obstacles without depth.
    mode: auto
    # Which networks to run: default, or paper for every network and stage of the papers.
    architecture: default
    # Color stages to enable or disable, such as +fourier,-mrf.
    stages: ""
    # Directory of trained weights; empty means the bundled ones.
    weights: ""
    # Directory of the color models that `humannet download` fetches; empty means the cache.
    models: ""
    # auto, cpu or cuda. auto selects CUDA if it agrees with the CPU on a bundled frame.
    device: auto
    # Maximum number of CPU threads for the networks.
    threads: 2

    # QoS reliability of the inputs: auto (match their publishers), reliable or best_effort.
    reliability: auto
    # raw (undistort the images), rectified, or auto, which decides by the topic's name.
    lens: auto
    # The camera's optical frame; empty means the image's frame_id. Set it if the images carry the
    # name of an x-forward link, as Gazebo's often do.
    optical_frame: ""
    # Frame to track in. It must be continuous, so not map. Empty for a stationary camera.
    fixed_frame: odom
    # Frame at the center of the robot's footprint.
    robot_frame: base_link

    # Names of several cameras, such as [front, rear]; empty for one camera on depth/image and
    # color/image. Each takes NAME.depth_topic and the other parameters that docs/ros.md lists.
    cameras: ""

    # Configure and activate at start; false leaves that to a lifecycle manager.
    autostart: true

    # Everything below can be changed at run time.

    # Meters per stored depth unit, such as 0.0001 for a RealSense D405.
    # 0 means millimeters for 16-bit images and meters for float images.
    depth_scale: 0.0
    # People with a lower score, 0 to 1, are dropped.
    min_score: 0.74
    # Mean score over three frames that confirms a person as an obstacle.
    confirm_score: 0.88
    # Seconds for which an occluded person keeps their id.
    track_timeout: 5.0
    # Seconds for which a person who has left gets their id back on return; 0 is off.
    reid_timeout: 120.0
    # Assumed height in meters of people who are detected only in color.
    person_height: 1.7
    # Height in meters of the camera above the floor, for range from color; 0 is unknown.
    camera_height: 0.0
    # Maximum seconds that a depth image waits for its color image, if that is due by then.
    color_wait: 0.03
    # Maximum number of people reported in one frame.
    max_people: 32
    # Maximum number of people with joint frames on /tf; 0 publishes none.
    max_tf_people: 32
    # Maximum frames processed per second; 0 is unlimited. The rest are counted as skipped.
    max_rate: 0.0

    # Radius in meters around robot_frame that encloses the footprint. ~/predicted excludes it.
    robot_radius: 0.5
    # Range in meters within which anything that enters free space is an obstacle, person or not.
    # 0 is off, for a robot that sees its own arm.
    intrusion_range: 5.0
    # Fraction of pixels with valid depth below which the camera is blind.
    min_depth_share: 0.04
    # Seconds without a usable frame before ~/healthy turns false.
    stall_timeout: 0.5
    # Seconds from a frame's stamp to its outputs above which ~/healthy is false; 0 is unlimited.
    max_age: 1.0
    # Seconds of identical images before ~/healthy turns false; 0 is off. A simulator at rest is
    # exempt: the check is skipped with use_sim_time, and for images without sensor noise.
    frozen_timeout: 1.0
    # Seconds without an image before diagnostics report an error and markers expire.
    timeout: 2.0
    # Seconds to wait for TF that lags behind a frame's stamp.
    tf_timeout: 0.1
