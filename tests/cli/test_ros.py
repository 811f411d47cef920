import sys


def test_without_ros_the_command_says_what_to_source(command, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    monkeypatch.delitem(sys.modules, "mmagri.ros.node", raising=False)
    assert command("ros", "bundle", "--ros-args", "-p", "enabled:=false") == 2
    assert "setup.bash" in capsys.readouterr().err


def test_a_parameter_outside_ros_args_is_refused(command, capsys):
    assert command("ros", "bundle", "--target-frame", "base") == 2
    assert "--ros-args -p" in capsys.readouterr().err
