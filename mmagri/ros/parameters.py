"""ROS parameters, as the node's settings and the job's."""

from collections.abc import Mapping
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from mmagri.card import ModelCard
from mmagri.jobs import job_class
from mmagri.ros.settings import JOB_PREFIX, READ_ONLY, NodeSettings

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def declare_parameters(node: Node, card: ModelCard) -> dict[str, Any]:
    """Declare every setting, and return the values that the user gave.

    The node has declared those already, so that a misspelt name is returned too, and can be refused.
    """
    given = {
        name: parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if not name.startswith(_ROS_OWN)
    }
    for name in given:
        node.undeclare_parameter(name)
    # Dynamic typing lets `1` stand for 1.0, and lets a setting be unset. pydantic checks the values.
    for name, field in NodeSettings.model_fields.items():
        descriptor = ParameterDescriptor(
            description=field.description, dynamic_typing=True, read_only=name in READ_ONLY
        )
        node.declare_parameter(name, field.default, descriptor)
    for name in job_class(card.job).settings_class.model_fields:
        descriptor = ParameterDescriptor(description="Unset, the model's own holds.", dynamic_typing=True)
        node.declare_parameter(JOB_PREFIX + name, None, descriptor)
    return given


def split_parameters(values: Mapping[str, Any]) -> tuple[NodeSettings, dict[str, Any]]:
    """Return the node's settings, and those of the job that replace the model's. Raises InputError."""
    own: dict[str, Any] = {}
    job: dict[str, Any] = {}
    for name, value in values.items():
        if value is None or name.startswith(_ROS_OWN):
            continue
        if name.startswith(JOB_PREFIX):
            job[name.removeprefix(JOB_PREFIX)] = value.tolist() if hasattr(value, "tolist") else value
        else:
            own[name] = value
    return NodeSettings.parse(own), job
