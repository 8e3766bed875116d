"""Judges from a survey whether a stack is whole, and so ready for a fault or done with one."""

from typing import Any

from drills.layout import NODES, SENTINELS, Network


def node_complaint(nodes: dict[str, Any], primary: str, network: Network) -> str | None:
    for host, info in nodes.items():
        if info is None:
            return f"{host} does not answer"
        if host == primary:
            if info["role"] != "master":
                return f"{host} is not a primary"
        elif info.get("master_host") != network.address(primary) or info["master_link_status"] != "up":
            return f"{host} does not follow {primary}"
    return None


def sentinel_complaint(sentinels: dict[str, Any], primary: str, network: Network) -> str | None:
    for host, view in sentinels.items():
        if view is None:
            return f"{host} does not answer"
        if view["primary"]["ip"] != network.address(primary) or view["primary"]["flags"] != "master":
            return f"{host} does not see {primary} as a sound primary"
        if view["primary"]["num-other-sentinels"] != len(SENTINELS) - 1:
            return f"{host} does not know the other Sentinels"
        if sum(replica["flags"] == "slave" for replica in view["replicas"]) != len(NODES) - 1:
            return f"{host} does not see all replicas"
    return None


def complaint(survey: dict[str, Any], primary: str, network: Network) -> str | None:
    """The first thing that is amiss, if any is."""
    if found := node_complaint(survey["nodes"], primary, network):
        return found
    if found := sentinel_complaint(survey["sentinels"], primary, network):
        return found
    if "lapse_version" in (info := survey["nodes"][primary]) and (acks := info.get("write_acks")) != "quorum":
        return f"{primary} says write_acks:{acks}"
    if survey["proxy"] != ["master", "slave"]:
        return "the proxy's ports do not lead to the primary and to a replica"
    return None
