"""The parts of deploy/drill.

`agent`, `workload`, `recorder` and `audit` run in the client's container, which has redis-py. The rest runs on the
host, and needs only Python and Docker. `layout` and `trace` serve both.
"""
