<?xml version="1.0" encoding="UTF-8"?>
<!-- A Fast DDS profile whose shared-memory segment holds whole images, so they are not fragmented.
     It helps on the publisher's side: start the camera driver with FASTDDS_DEFAULT_PROFILES_FILE
     (up to Jazzy: FASTRTPS_DEFAULT_PROFILES_FILE) set to this file. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
