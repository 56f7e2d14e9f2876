"""Makes an instance, watches it and destroys it, knowing it only from its WSDL. Start a container first."""

from datetime import timedelta

import gridcontainer

pull_point = gridcontainer.connect("PullPointFactory").create()
print("Holds", pull_point.service_data("messageCount"), "messages")

with pull_point.subscribe("ResourceTermination") as notifications:
    pull_point.SetTerminationTime(RequestedLifetimeDuration=timedelta(minutes=5))
    pull_point.destroy()
    for notification in notifications:
        print(notification.topic)

try:
    gridcontainer.connect(pull_point.handle)
except gridcontainer.ServiceFault as fault:
    print(fault.name)
