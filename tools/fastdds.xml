<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS's default shared memory, 512 kB, is smaller than one 640x480 image, and loses many of them.
     Name this file in FASTRTPS_DEFAULT_PROFILES_FILE for the camera's driver and for the node.
     It reaches the network even with ROS_LOCALHOST_ONLY=1: use fastdds_localhost.xml there. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>images</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>network</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>images</transport_id>
        <transport_id>network</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
