"""The port types of WS-BaseNotification 1.3."""

from gridcontainer.ports.wsn._manager import ManagerPort
from gridcontainer.ports.wsn._producer import ProducerPort
from gridcontainer.ports.wsn._requests import prepare_subscription

ADAPTERS = (ProducerPort, ManagerPort)

__all__ = ["ADAPTERS", "prepare_subscription"]
