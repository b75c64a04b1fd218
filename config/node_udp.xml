<?xml version="1.0" encoding="UTF-8"?>
<!-- node.xml, but the node receives its inputs over UDP, where it sets the buffer size. A driver's
     default shared-memory segment is smaller than one image, whose end then overwrites its start.
     It needs net.core.rmem_max of 4194304 or more; with less it is far worse than node.xml. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>outputs</transport_id>
      <type>SHM</type>
      <segment_size>8388608</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>inputs</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>16777216</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="humannet" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>outputs</transport_id>
        <transport_id>inputs</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <defaultUnicastLocatorList>
        <locator>
          <udpv4/>
        </locator>
      </defaultUnicastLocatorList>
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
