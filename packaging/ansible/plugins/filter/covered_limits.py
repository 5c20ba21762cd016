"""Decides which raised limits the rolling playbook may accept for a primary."""

DOCUMENTATION = r"""
name: covered_limits
short_description: Name the raised limits that every standby already runs with
description:
  - The rolling playbook's own filter. A standby stops replaying when its primary restarts with a higher
    C(max_connections) or the like. pghuge cannot see the standbys on other hosts, and the playbook can.
author: pghuge maintainers
positional: host, part
options:
  _input:
    description: The results of the loop that has checked the health of the host and of its peers.
    type: list
    required: true
  host:
    description: The name of the host whose turn it is.
    type: str
    required: true
  part:
    description: The data directories whose turn it is. An empty list is the whole host.
    type: list
    required: true
"""

RETURN = r"""
_value:
  description: The names of the settings, for C(accept).
  type: list
"""

from typing import Any, Callable, Dict, List

Replication = Dict[str, Any]


def replications(clusters: List[Dict[str, Any]]) -> List[Replication]:
    return [cluster.get("replication") or {} for cluster in clusters if cluster["running"]]


def raised(server: Replication) -> List[str]:
    """The limits that the restart of a primary would raise over standbys that its own host cannot see."""
    if server.get("role") != "primary" or not server.get("standbys_elsewhere"):
        return []
    now, then = server.get("limits") or {}, server.get("next_limits") or {}
    return [name for name in now if then.get(name, 0) > now[name]]


def is_covered(server: Replication, name: str, here: List[Replication], elsewhere: List[Replication]) -> bool:
    """Whether accepting a name does no harm to a server. It counts for every server of a run."""
    now, then = (server.get("limits") or {}).get(name), (server.get("next_limits") or {}).get(name)
    if now is None or then is None or then < now:
        return False
    if then == now:
        return True

    def standbys_among(others: List[Replication]) -> List[Replication]:
        return [s for s in others if s.get("role") == "standby" and s["system_identifier"] == server["system_identifier"]]

    seen = standbys_among(elsewhere)
    followers = sum(s.get("standbys_elsewhere") or 0 for s in [server] + standbys_among(here) + seen)
    all_are_in_the_play = followers <= sum(1 for s in seen if s["streaming"])
    return all_are_in_the_play and all((s.get("limits") or {}).get(name, -1) >= then for s in seen)


def covered_limits(checks: List[Dict[str, Any]], host: str, part: List[str]) -> List[str]:
    own = [cluster for check in checks if check["item"] == host for cluster in check.get("clusters", [])]
    others = [cluster for check in checks if check["item"] != host for cluster in check.get("clusters", [])]
    turn = replications([cluster for cluster in own if not part or cluster["data_dir"] in part])
    names = {name for server in turn for name in raised(server)}
    return sorted(n for n in names if all(is_covered(s, n, replications(own), replications(others)) for s in turn))


class FilterModule:
    def filters(self) -> Dict[str, Callable[..., Any]]:
        return {"covered_limits": covered_limits}
