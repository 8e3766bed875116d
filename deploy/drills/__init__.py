"""The parts of deploy/drill.

`agent`, `plain_agent` and what they import run in the clients' containers, which have redis-py. The rest runs on the
host, and needs only Python and Docker. `layout`, `trace` and `verdict` serve both.
"""
