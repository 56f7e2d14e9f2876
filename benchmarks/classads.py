"""Prints the figures in docs/classads.md. Run it as `python benchmarks/classads.py`."""

import time
import timeit

from gridcondor.classad import ClassAd, from_json_object, parse_ads, symmetric_match, to_json_object

JOB, SLOT = parse_ads("""
Requirements = TARGET.Arch == "X86_64" && TARGET.OpSys == "LINUX" && TARGET.Disk >= RequestDisk && \
TARGET.Memory >= RequestMemory && TARGET.HasFileTransfer
RequestMemory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, (ImageSize + 1023) / 1024)
RequestDisk = 10
ImageSize = 100

Requirements = Start && TARGET.RequestMemory <= MY.Memory
Start = true
Arch = "X86_64"
OpSys = "LINUX"
Disk = 1000000
Memory = 4096
HasFileTransfer = true
""")


def padded(ad, size):
    return ClassAd({**{f"Extra{n}": n if n % 2 else f"text {n}" for n in range(size - len(ad))}, **ad})


def main():
    job, slot = ClassAd({"ProcId": 0}, parent=padded(JOB, 59)), padded(SLOT, 120)
    assert symmetric_match(job, slot)
    plain, stored = dict(job), to_json_object(job)
    operations = {
        "symmetric_match": lambda: symmetric_match(job, slot),
        "get_int": lambda: job.get_int("RequestDisk"),
        "ClassAd(dict)": lambda: ClassAd(plain),
        "to_json_object": lambda: to_json_object(job),
        "from_json_object": lambda: from_json_object(stored),
    }
    for name, operation in operations.items():
        seconds = min(timeit.repeat(operation, number=5000, repeat=5, timer=time.process_time))
        print(f"{name:18}{5000 / seconds:12,.0f} per second")


if __name__ == "__main__":
    main()
