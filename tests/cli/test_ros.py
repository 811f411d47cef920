import sys
from pathlib import Path

import pytest


def test_without_ros_the_command_says_what_to_source(command, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    monkeypatch.delitem(sys.modules, "mmagri.ros.node", raising=False)
    assert command("ros", "bundle", "--ros-args", "-p", "enabled:=false") == 2
    assert "setup.bash" in capsys.readouterr().err


def test_a_parameter_outside_ros_args_is_refused(command, capsys):
    assert command("ros", "bundle", "--target-frame", "base") == 2
    assert "--ros-args -p" in capsys.readouterr().err


@pytest.mark.parametrize(("profile", "is_refused"), [("fastdds.xml", True), ("fastdds_localhost.xml", False)])
def test_a_profile_that_opens_the_network_is_refused_under_localhost_only(
    command, capsys, monkeypatch, profile, is_refused
):
    monkeypatch.setitem(sys.modules, "mmagri.ros.node", None)  # so that no node starts
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(Path(__file__).parents[2] / "tools" / profile))
    assert command("ros", "bundle") == 2
    assert ("opens the network" if is_refused else "needs ROS 2") in capsys.readouterr().err
