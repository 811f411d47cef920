"""The ROS 2 node. rclpy and the message packages come from the user's ROS install."""
