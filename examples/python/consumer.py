"""Has the end of a job pushed to this program. Start a container first."""

import queue

import gridcontainer

scheduler = gridcontainer.connect("Scheduler")
endings: queue.Queue[gridcontainer.Notification] = queue.Queue()

with gridcontainer.Consumer(endings.put, source=scheduler) as consumer:
    subscription = scheduler.push_to(consumer.url, "condor:Job/Terminated", lease=600)
    scheduler.submit(submitText="executable = /bin/false\nqueue")
    event = endings.get(timeout=60).value
    print("Job", event["jobId"], "exited with code", event["exitCode"])
    subscription.Unsubscribe()
