<?xml version="1.0" encoding="UTF-8"?>
<!-- The perception node's Fast DDS profile where node_udp.xml cannot be used. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <!-- In the default 512 kB, a frame's later outputs overwrite its obstacles before they are read. -->
    <transport_descriptor>
      <transport_id>outputs</transport_id>
      <type>SHM</type>
      <segment_size>8388608</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="humannet" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>outputs</transport_id>
      </userTransports>
      <!-- A restarted driver often misses the reply to its first announcement, and discovers the
           node only at the node's next announcement, which by default comes every 3 s. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>250000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
