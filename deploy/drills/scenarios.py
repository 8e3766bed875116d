"""The drills. Each begins with a whole stack under load, injects its fault and heals it. Its docstring is its help."""

import time
from collections.abc import Callable

from drills import links
from drills.layout import NODES
from drills.rehearsal import Rehearsal, StuckError
from drills.stack import Setup

PARTITION_S = 10
REPLICA_FAULT_S = 5
REBOOT_S = 3
# A small part of what the client's writes need.
SLOW_KBIT = 32
# Makes a full sync of the ballast last several times as long as it takes to see it begin.
SYNC_KBIT = 2000


def end_primary(drill: Rehearsal, verb: str) -> None:
    old = drill.primary
    drill.do(verb, old)
    drill.wait_for_successor(old)
    drill.wait_for_writes()
    drill.do("start", old)


def kill_primary(drill: Rehearsal) -> None:
    """Kill the primary, and start it again once it is replaced."""
    end_primary(drill, "kill")


def stop_primary(drill: Rehearsal) -> None:
    """Send the primary SIGTERM, and start it again once it is replaced."""
    end_primary(drill, "stop")


def pause_primary(drill: Rehearsal) -> None:
    """Freeze the primary, and wake it once it is replaced."""
    old = drill.primary
    drill.do("pause", old)
    drill.wait_for_successor(old)
    drill.do("unpause", old)


def partition(drill: Rehearsal) -> None:
    """Cut off the primary together with its client, for ten seconds."""
    old = drill.primary
    drill.tell(f"cut off {old} and the client", fault=True)
    with links.partition(drill.stack, [old, "client"]):
        time.sleep(PARTITION_S)
        drill.wait_for_successor(old)
        drill.tell("heal the network")


def switch(drill: Rehearsal) -> None:
    """Have Sentinel replace a sound primary."""
    drill.switch()


def single_port(drill: Rehearsal) -> None:
    """Switch twice under plain clients that know only the single port."""
    drill.switch()
    drill.wait_until_whole()
    drill.switch()


def restart_empty(drill: Rehearsal) -> None:
    """Kill the primary and start it without its data, before Sentinel notices."""
    old = drill.primary
    # Docker can take longer over a restart than the stack's short timeout, and this would be kill-primary again.
    drill.make_sentinels_patient()
    drill.do("kill", old)
    drill.do("start", old)


def reboot(drill: Rehearsal) -> None:
    """Cut the primary's power for three seconds, so that it closes no connection."""
    old = drill.primary
    # A failover would tell the replicas what they are to find out by themselves.
    drill.make_sentinels_patient()
    drill.tell(f"cut off {old}", fault=True)
    links.cut_off(drill.stack, [old])
    back_at = time.monotonic() + REBOOT_S
    drill.do("kill", old)
    time.sleep(max(0, back_at - time.monotonic()))
    drill.do("start", old)


def kill_replica(drill: Rehearsal) -> None:
    """Kill a replica that votes, and start it five seconds later."""
    replica = drill.replicas[0]
    drill.do("kill", replica)
    time.sleep(REPLICA_FAULT_S)
    drill.do("start", replica)


def slow_replica(drill: Rehearsal) -> None:
    """Slow the link to a replica that votes, for five seconds."""
    primary, replica = drill.primary, drill.replicas[0]
    drill.tell(f"slow the link from {primary} to {replica} to {SLOW_KBIT} kbit/s", fault=True)
    links.throttle(drill.stack, primary, replica, SLOW_KBIT)
    time.sleep(REPLICA_FAULT_S)
    behind = drill.info(replica)["slave_repl_offset"]
    ahead = drill.info(primary)["master_repl_offset"]
    drill.tell(f"heal the link, with {replica} {ahead - behind:,} bytes behind")
    links.unthrottle(drill.stack, primary)
    # The packets that were queued are lost, and TCP can take seconds to send them again.
    lagging = f"{replica} is still behind"
    drill.wait(lambda: None if (drill.info(replica) or {}).get("slave_repl_offset", 0) >= ahead else lagging)
    drill.tell(f"{replica} has caught up")


def rolling_restart(drill: Rehearsal) -> None:
    """Restart each replica in turn, switch, and restart the old primary."""
    old = drill.primary
    for replica in drill.replicas:
        drill.do("stop", replica)
        drill.do("start", replica)
        drill.wait_until_whole()
    drill.switch()
    drill.wait_until_whole()
    drill.do("stop", old)
    drill.do("start", old)


def replace_nodes(drill: Rehearsal) -> None:
    """Replace each node in turn by one with an empty volume, the primary last."""
    for host in *drill.replicas, drill.primary:
        drill.replace(host, keeps_volume=False)


def rolling_upgrade(drill: Rehearsal) -> None:
    """Begin on release 0.1.0: upgrade each replica in turn, switch, and upgrade the old primary."""
    old = drill.primary
    for replica in drill.replicas:
        drill.replace(replica, keeps_volume=True)
    drill.switch()
    drill.wait_for_writes()
    drill.replace(old, keeps_volume=True)


def move_from_redis(drill: Rehearsal) -> None:
    """Begin on Redis: let three Lapse nodes follow it, take over, and replace the old primary."""
    old, (new, *others) = drill.primary, drill.replicas
    for host in others:
        drill.stack.set_replicaof(host, new)
        drill.do("stop", host)
    # They would otherwise point whatever starts at those addresses back at Redis.
    drill.tell("SENTINEL RESET")
    drill.wait(lambda: None if drill.client.ask("forget_replicas") else "a Sentinel does not answer")
    for host in new, *others:
        drill.replace(host, keeps_volume=True)

    drill.tell(f"SENTINEL REMOVE, LAPSE TAKEOVER on {new}, and SENTINEL MONITOR", fault=True)
    if error := drill.client.ask("take_over", old, new):
        raise StuckError(f"the takeover failed: {error}")
    drill.sentinels.primary = new
    drill.wait_for_writes()
    drill.replace(old, keeps_volume=False)


def full_disk(drill: Rehearsal) -> None:
    """Fill every node's disk, switch, and free them once writes have resumed."""
    drill.tell("fill every node's disk", fault=True)
    for host in NODES:
        drill.stack.fill_disk(host)
    drill.switch()
    drill.wait_for_writes()
    drill.tell("free the disks")
    for host in NODES:
        drill.stack.free_disk(host)


def expiry_storm(drill: Rehearsal) -> None:
    """Kill the primary while 100,000 keys die in two seconds."""
    drill.tell("write keys that die together")
    drill.client.ask("brew_storm")
    drill.tell("they begin to die")
    kill_primary(drill)


def full_sync(drill: Rehearsal) -> None:
    """Kill the primary while it sends a replica a full sync."""
    # The replica does not vote, so that the primary's death is the only fault among the voters.
    primary, replica = drill.primary, drill.replicas[-1]
    drill.client.ask("add_ballast")
    drill.do("kill", replica)
    links.throttle(drill.stack, primary, replica, SYNC_KBIT)
    drill.do("start", replica)
    drill.wait(lambda: None if (drill.info(replica) or {}).get("master_sync_in_progress") else "no full sync has begun")
    drill.tell(f"{replica} is in a full sync")
    drill.info(primary)  # its count of syncs dies with it
    kill_primary(drill)


SCENARIOS: dict[str, Callable[[Rehearsal], None]] = {
    scenario.__name__.replace("_", "-"): scenario
    for scenario in (
        kill_primary,
        stop_primary,
        pause_primary,
        partition,
        switch,
        single_port,
        restart_empty,
        reboot,
        kill_replica,
        slow_replica,
        rolling_restart,
        replace_nodes,
        rolling_upgrade,
        move_from_redis,
        full_disk,
        expiry_storm,
        full_sync,
    )
}
SETUPS = {
    "switch": Setup(must_go_unnoticed=True),
    "single-port": Setup(single_port_only=True, must_go_unnoticed=True),
    "rolling-upgrade": Setup(last_release=True),
    "move-from-redis": Setup(begins_on_redis=True),
    "full-disk": Setup(small_disks=True),
}
