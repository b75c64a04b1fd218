# Adds a costmap layer for people, and makes the collision monitor stop for them.
# Merge these keys into your Nav2 parameters; docs/nav2.md explains them. The lists `plugins`,
# `polygons` and `observation_sources` are Nav2's defaults plus ours: keep your own entries.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [voxel_layer, people_layer, inflation_layer]
      people_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        combination_method: 1  # the maximum, so this layer's clearing keeps other layers' marks
        footprint_clearing_enabled: true
        min_obstacle_height: 0.0
        max_obstacle_height: 2.5
        observation_sources: bodies predicted clearing
        bodies:
          topic: /humannet/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.0
          max_obstacle_height: 2.5  # Nav2's default of 0 would drop every point
          obstacle_max_range: 4.0
          expected_update_rate: 1.0  # seconds, after which the controller waits for the camera
        predicted:
          topic: /humannet/predicted
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.0
          max_obstacle_height: 2.5
          obstacle_max_range: 4.0
        clearing:
          topic: /humannet/clearing
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -2.0  # rays to the floor and the ceiling clear too
          max_obstacle_height: 20.0
          raytrace_max_range: 5.0

# Without predictions: they are stale before the next plan is computed.
global_costmap:
  global_costmap:
    ros__parameters:
      plugins: [static_layer, obstacle_layer, people_layer, inflation_layer]
      people_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        combination_method: 1  # after Humble, 2 also keeps unknown space unknown
        footprint_clearing_enabled: true
        min_obstacle_height: 0.0
        max_obstacle_height: 2.5
        observation_sources: bodies clearing
        bodies:
          topic: /humannet/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: 0.0
          max_obstacle_height: 2.5
          obstacle_max_range: 4.0
        clearing:
          topic: /humannet/clearing
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -2.0
          max_obstacle_height: 20.0
          raytrace_max_range: 5.0

collision_monitor:
  ros__parameters:
    polygons: [FootprintApproach, PeopleStop, PeopleSlow]
    # Radii are from the base frame, for a robot of radius 0.25 m.
    # Humble ignores min_points and sources_names: there the zones react to every source.
    PeopleStop:
      type: circle
      radius: 0.55
      action_type: stop
      min_points: 4
      sources_names: [people]
    PeopleSlow:
      type: circle
      radius: 1.2
      action_type: slowdown
      slowdown_ratio: 0.4
      min_points: 4
      sources_names: [people]
    observation_sources: [scan, people]
    people:
      type: pointcloud
      topic: /humannet/obstacles
      min_height: 0.05
      max_height: 2.5  # Nav2's default of 0.5 would keep only the lower legs
      source_timeout: 1.0  # then the robot stops; on Humble, use twist_mux.yaml for that
