"""Decides in which order, and in which batches, the rolling playbook takes the hosts."""

DOCUMENTATION = r"""
name: restart_order
short_description: Order hosts so that standbys restart before their primaries
description:
  - The rolling playbook's own filter. It reads the C(pghuge_survey) and C(pghuge_asking) that each host was given.
author: pghuge maintainers
positional: hostvars, serial, together
options:
  _input:
    description: The names of the hosts.
    type: list
    required: true
  hostvars:
    description: Ansible's C(hostvars).
    type: dict
    required: true
  serial:
    description: The most hosts in a batch, in any form that a play's C(serial) takes.
    type: raw
    required: true
  together:
    description: The most standbys of one primary in a batch.
    type: int
    required: true
"""

RETURN = r"""
_value:
  description:
    - C(standbys) and C(primaries) are the two passes, each with its C(hosts) in order and the sizes of its C(batches).
    - Each pass has C(parts) too. For each host, that is its runs of pghuge, as lists of data directories. An empty
      list is the whole host.
    - C(peers) has, for each host, the others that it replicates with.
  type: dict
"""

from collections import Counter
from typing import Any, Callable, Dict, List, Mapping, Set

from ansible.errors import AnsibleFilterError
from ansible.utils.helpers import pct_to_int

Cluster = Dict[str, Any]
Parts = Dict[str, List[List[str]]]

WHOLE_HOST: List[str] = []


def is_standby(cluster: Cluster) -> bool:
    return (cluster.get("replication") or {}).get("role") == "standby"


def system_identifiers(clusters: List[Cluster]) -> List[str]:
    return [cluster["replication"]["system_identifier"] for cluster in clusters if cluster.get("replication")]


def batch_limits(serial: Any, hosts: int) -> List[int]:
    """As in a play's serial, the last limit repeats, and one below 1 means every host."""
    try:
        limits = [pct_to_int(limit, hosts) for limit in (serial if isinstance(serial, list) else [serial])]
    except (TypeError, ValueError):
        raise AnsibleFilterError("pghuge_serial is %r: give a number, a percentage or a list" % (serial,)) from None
    return [limit if limit > 0 else hosts for limit in limits] or [hosts]


def make_pass(parts: Parts, systems: Dict[str, Set[str]], limits: List[int], together: int) -> Dict[str, Any]:
    """Fills each batch with the first hosts that take down no more than `together` copies of any one database."""
    hosts = list(parts)
    ordered: List[str] = []
    batches: List[int] = []
    while hosts:
        limit = limits[min(len(batches), len(limits) - 1)]
        down: Counter = Counter()
        size, later = 0, []
        for host in hosts:
            if size < limit and all(down[system] < together for system in systems[host]):
                down.update(systems[host])
                ordered.append(host)
                size += 1
            else:
                later.append(host)
        batches.append(size)
        hosts = later
    return {"hosts": ordered, "batches": batches, "parts": parts}


def check_survey(host: str, variables: Mapping[str, Any], alone: bool, split: bool) -> None:
    survey, asking = variables["pghuge_survey"], variables["pghuge_asking"]
    if survey.get("outdated") and not alone:
        raise AnsibleFilterError(
            "the pghuge on %s is too old to tell a standby from a primary: set pghuge_package to a newer one" % host)
    # pghuge holds restarts back when a skip matches no cluster, but not those of clusters that are named to it.
    missing = [finding["message"] for finding in survey.get("findings", []) if finding["id"] == "cluster-missing"]
    if split and missing and not asking["clusters"] and not asking["pgdata"]:
        raise AnsibleFilterError(
            "cannot choose among the clusters of %s: %s. Correct the policy, or name them in pghuge_clusters"
            % (host, missing[0]))


def restart_order(hosts: List[str], hostvars: Mapping[str, Any], serial: Any, together: Any) -> Dict[str, Any]:
    if not str(together).isdecimal() or int(together) < 1:
        raise AnsibleFilterError("pghuge_standbys_together is %r: give a number from 1 up" % (together,))
    running = {h: [c for c in hostvars[h]["pghuge_survey"].get("clusters", []) if c["running"]] for h in hosts}
    standbys = {h: [c for c in running[h] if is_standby(c)] for h in hosts}
    others = {h: [c for c in running[h] if not is_standby(c)] for h in hosts}

    # Hosts cloned from one image share an identifier too. Without a standby among them they have no copies.
    copies: Dict[str, List[str]] = {system: [] for h in hosts for system in system_identifiers(standbys[h])}
    systems = {h: {system for system in system_identifiers(running[h]) if system in copies} for h in hosts}
    for host in hosts:
        for system in systems[host]:
            copies[system].append(host)
    peers = {h: {peer for system in systems[h] for peer in copies[system]} - {h} for h in hosts}

    first: Parts = {}
    second: Parts = {}
    for host in hosts:
        if standbys[host]:
            first[host] = [[c["data_dir"] for c in standbys[host]] if others[host] else WHOLE_HOST]
        if others[host] or not standbys[host]:
            # pghuge cannot see another host's standbys, so each primary that has some gets a run of its own.
            primaries = [c for c in others[host] if systems[host].intersection(system_identifiers([c]))]
            second[host] = [[c["data_dir"]] for c in primaries[:-1]] + [WHOLE_HOST]
        split = any(first.get(host, []) + second.get(host, []))
        check_survey(host, hostvars[host], alone=len(hosts) == 1, split=split)

    limits = batch_limits(serial, len(hosts))
    return {
        "standbys": make_pass(first, systems, limits, int(together)),
        "primaries": make_pass(second, systems, limits, 1),
        "peers": {h: sorted(peers[h]) for h in hosts},
    }


class FilterModule:
    def filters(self) -> Dict[str, Callable[..., Any]]:
        return {"restart_order": restart_order}
