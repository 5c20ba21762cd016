#!/usr/bin/python
"""Runs pghuge on a host and hands its report to Ansible."""

DOCUMENTATION = r"""
module: pghuge
short_description: Move PostgreSQL onto huge pages, or back
description:
  - Runs C(pghuge apply), C(pghuge restart), C(pghuge rollback --all) or C(pghuge status), and returns its report. Needs root.
  - Check mode and diff mode show pghuge's own plan. Its warnings become Ansible's.
author: pghuge maintainers
options:
  state:
    description:
      - C(present) applies. C(absent) undoes every apply, and ignores I(policy), I(page_size) and I(at_boot).
      - C(restarted) restarts the clusters that need it, for a pending setting or a replaced program or library. It
        suits a handler, takes no I(no_restart), and ignores I(page_size) and I(at_boot).
      - C(healthy) changes nothing, not even the policy file. It fails if a managed server is down, a standby does not
        stream, or another run of pghuge is in progress.
      - C(status) changes nothing, and returns the object of C(pghuge status) as C(status), even if that has an error.
      - C(report) changes nothing, needs no root, and returns the table of C(pghuge report) for I(files) as C(table).
    type: str
    choices: [present, absent, restarted, healthy, status, report]
    default: present
  policy:
    description:
      - The tables of C(/etc/pghuge/pghuge.toml), which is written once pghuge has accepted them.
      - Without this the file is left alone.
    type: dict
  no_restart:
    description: Do everything but restart, and leave that pending.
    type: bool
    default: false
  force:
    description: For C(restarted), restart the clusters that I(clusters) or I(pgdata) name, even if nothing is pending.
    type: bool
    default: false
  at_boot:
    description: Grow no pool now, and reserve the pages at the next boot.
    type: bool
    default: false
  page_size:
    description: The size of page to use, such as C(2MB) or C(1GB).
    type: str
  clusters:
    description: The clusters to work on by name, such as C(17/main). The default is every cluster found.
    type: list
    elements: str
    default: []
  pgdata:
    description: The clusters to work on by data directory.
    type: list
    elements: str
    default: []
  patroni_leader:
    description: What to do when a Patroni leader needs a restart. The default is the policy's.
    type: str
    choices: [wait, restart, switchover]
  when_busy:
    description:
      - What to do when a restart would ruin work such as a backup. The default is the policy's.
      - C(wait) waits up to C(restart.timeout), and then leaves the restart pending.
    type: str
    choices: [wait, proceed]
  accept:
    description:
      - Other people's pending changes that a restart may activate although they could do harm.
      - Each is the name of a setting, C(pg_hba.conf) or the name of a library. The policy's C(restart.accept) counts too.
    type: list
    elements: str
    default: []
  reason:
    description: A ticket or a remark, which C(pghuge history) and the system journal show with the run.
    type: str
  window:
    description:
      - When a server may be stopped, such as C(Sun 02:00-04:00), or C(any).
      - The default is that of a scheduled restart, or else the policy's.
      - Outside it, the restart is left pending, and a timer on the host does it in the next window.
    type: str
  health_timeout:
    description: For C(healthy), the seconds to wait for that.
    type: int
    default: 0
  expect_streaming:
    description: For C(healthy), whether the standbys have to stream.
    type: bool
    default: true
  expect_clusters:
    description: For C(healthy), the C(clusters) of an earlier report. Each that ran then has to run, in the same role.
    type: list
    elements: dict
    default: []
  files:
    description: For C(report), the files that hold each host's status.
    type: list
    elements: path
    default: []
  executable:
    description: The pghuge to run, as a path or a name to look up.
    type: str
    default: pghuge
  preview_package:
    description:
      - A deb, an rpm or a pghuge binary on the controller.
      - In check mode, a host without pghuge is planned by the one in this package, from a temporary copy.
      - C(healthy) uses such a copy outside check mode too, and where the host's pghuge is too old to report replication.
      - So do C(status) on a host without pghuge, and C(report) on one whose pghuge is missing or lacks that command.
    type: str
"""

EXAMPLES = r"""
- name: Put every cluster on huge pages
  pghuge.postgresql.pghuge:

- name: Reserve the pages, and leave postgresql.conf to its template
  pghuge.postgresql.pghuge:
    no_restart: true
    policy:
      postgres: {edit_config: false}

- name: Restart PostgreSQL, as a handler, if a change needs that
  pghuge.postgresql.pghuge:
    state: restarted

- name: Undo it all
  pghuge.postgresql.pghuge:
    state: absent

- name: Wait until every standby streams
  pghuge.postgresql.pghuge:
    state: healthy
    health_timeout: 600
"""

RETURN = r"""
outcome:
  description: One of unchanged, planned, applied, refused, undone and needs_attention.
  type: str
  returned: when pghuge ran
restart_pending:
  description: Whether a restart is pending.
  type: bool
  returned: when pghuge ran
reboot_required:
  description: Whether the pages come only with a reboot.
  type: bool
  returned: when pghuge ran
error:
  description: The id and message of a failure, or null.
  type: dict
  returned: when pghuge ran
clusters:
  description: Each cluster as the run left it. This and every other field is that of C(pghuge --json).
  type: list
  returned: when pghuge ran
pools:
  description: Each pool's page size, and its current and target pages.
  type: list
  returned: when pghuge ran
steps:
  description: What was done, or would be.
  type: list
  returned: when pghuge ran
findings:
  description: What pghuge has to say, each with an id, a severity, a message and a fix.
  type: list
  returned: when pghuge ran
outdated:
  description: Whether this pghuge is too old to report replication, so that no standby was checked.
  type: bool
  returned: for C(healthy)
status:
  description: What C(pghuge status --json) printed.
  type: dict
  returned: for C(status)
table:
  description: The lines that C(pghuge report) printed.
  type: list
  returned: for C(report)
"""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from typing import Any, Dict, Iterator, List, Optional, Tuple

from ansible.module_utils.basic import AnsibleModule

Report = Dict[str, Any]

INSTALLED = "/usr/bin/pghuge"
JOURNAL = "/var/lib/pghuge"
POLICY = "/etc/pghuge/pghuge.toml"
# Not in /tmp: pghuge plans no start hook for a binary that lies there.
PREVIEW = "/var/lib/pghuge-preview-"
COMMANDS = {"present": ["apply"], "restarted": ["restart"], "absent": ["rollback", "--all"]}
# While a run is in progress, status does not say which servers are down.
UNHEALTHY = ("cluster-down", "left-stopped", "run-in-progress")


def toml_value(value: Any) -> str:
    """JSON's scalars and lists are TOML's too, except that TOML forbids a bare DEL and surrogate escapes."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(key: Any) -> str:
    key = str(key)
    return key if all(c in "abcdefghijklmnopqrstuvwxyz_" for c in key) and key else toml_value(key)


def render_policy(policy: Dict[str, Any]) -> str:
    """Sorts the keys, so that their order in a playbook is no change. Judging them is left to pghuge."""
    lines = ["# Written by Ansible, which overwrites any edit."]
    for name, content in sorted(policy.items()):
        heading, tables = ("[[%s]]", content) if isinstance(content, list) else ("[%s]", [content])
        for table in tables:
            if not isinstance(table, dict):
                raise ValueError("%s must be a mapping, as in {pool: {headroom: 5%%}}" % name)
            lines += ["", heading % toml_key(name)]
            lines += ["%s = %s" % (toml_key(k), toml_value(v)) for k, v in sorted(table.items()) if v is not None]
    return "\n".join(lines) + "\n"


def read_policy() -> str:
    try:
        with open(POLICY, encoding="utf-8", errors="replace") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def has_journal() -> bool:
    """Refused runs have changed nothing, so their records alone are no reason for a rollback."""
    return os.path.exists(JOURNAL) and any(not name.startswith("refused-") for name in os.listdir(JOURNAL))


def write_file(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), mode=0o755, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=os.path.dirname(path), delete=False) as file:
        file.write(text)
        file.flush()
        os.fchmod(file.fileno(), 0o644)
        os.fsync(file.fileno())
    os.replace(file.name, path)


def arguments(params: Dict[str, Any]) -> List[str]:
    """Joins each value to its flag, so that none can be taken for another flag."""
    chosen = ["--cluster=" + name for name in params["clusters"]] + ["--pgdata=" + path for path in params["pgdata"]]
    if params["state"] in ("healthy", "status"):
        return ["status", "--json", *chosen]
    present = params["state"] == "present"
    words = [*COMMANDS[params["state"]], "--json", "--yes", *chosen]
    if params["state"] == "restarted" and params["force"]:
        words.append("--force")
    if params["no_restart"]:
        words.append("--no-restart")
    if params["patroni_leader"]:
        words.append("--patroni-leader=" + params["patroni_leader"])
    if params["when_busy"]:
        words.append("--when-busy=" + params["when_busy"])
    words += ["--accept=" + name for name in params["accept"]]
    if (params["reason"] or "").strip():
        words.append("--reason=" + params["reason"])
    if params["window"]:
        words.append("--window=" + params["window"])
    if present and params["at_boot"]:
        words.append("--at-boot")
    if present and params["page_size"]:
        words.append("--page-size=" + params["page_size"])
    return words


def capture(*command: str) -> Tuple[int, str, str]:
    # Not module.run_command, which in ansible-core 2.14 can lose the output of a program that is silent until its end.
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", errors="replace", check=False)
    return done.returncode, done.stdout, done.stderr


def run(module: AnsibleModule, executable: str, *extra: str) -> Report:
    code, stdout, stderr = capture(executable, *arguments(module.params), *extra)
    try:
        # A preview runs from a temporary path, where the real run will name the installed one.
        report = json.loads(stdout.replace(executable, INSTALLED) if executable.startswith(PREVIEW) else stdout)
    except ValueError:
        report = None
    if not isinstance(report, dict) or report.get("format") != 1:
        module.fail_json(msg="pghuge printed no report that this module can read", rc=code, stdout=stdout, stderr=stderr)
    report["rc"] = code
    return report


def run_on_draft(module: AnsibleModule, executable: str, policy: str, *extra: str) -> Report:
    # Ansible's own directory is the login user's, whom pghuge trusts only behind sudo.
    with tempfile.TemporaryDirectory(prefix="pghuge-draft-", dir="/run" if os.geteuid() == 0 else None) as directory:
        draft = os.path.join(directory, "pghuge.toml")
        write_file(draft, policy)
        report = run(module, executable, *extra, "--policy=" + draft)
    if report["error"]:
        report["error"]["message"] = report["error"]["message"].replace(draft, "given")
    return report


def role(cluster: Dict[str, Any]) -> Optional[str]:
    return (cluster.get("replication") or {}).get("role")


def health_problems(report: Report, params: Dict[str, Any]) -> List[str]:
    problems = [describe(finding) for finding in report["findings"] if finding["id"] in UNHEALTHY]
    now = {cluster["data_dir"]: cluster for cluster in report["clusters"]}
    for before in params["expect_clusters"]:
        cluster = now.get(before["data_dir"], {})
        if before["running"] and not cluster.get("running"):
            problems.append("%s: it was running, and is not now" % before["name"])
        elif role(before) and role(cluster) and role(before) != role(cluster):
            problems.append("%s: it was a %s, and is a %s now" % (before["name"], role(before), role(cluster)))
    for cluster in report["clusters"]:
        if params["expect_streaming"] and role(cluster) == "standby" and cluster["replication"]["streaming"] is False:
            state = "streaming" if cluster["running"] else "running"
            problems.append("%s: it is a standby, and is not %s" % (cluster["name"], state))
    return problems


def await_health(module: AnsibleModule, executable: str) -> Report:
    deadline, policy = time.monotonic() + module.params["health_timeout"], module.params["policy"]
    while True:
        # A policy can add clusters, so one that is not written yet counts already.
        report = run(module, executable) if policy is None else run_on_draft(module, executable, render_policy(policy))
        if report["rc"] != 0:
            module.fail_json(msg=report["error"]["message"], **report)
        problems = health_problems(report, module.params)
        if not problems:
            report.update(changed=False, outdated=any("replication" not in cluster for cluster in report["clusters"]))
            return report
        if time.monotonic() >= deadline:
            module.fail_json(msg="the host is not healthy: " + "; ".join(problems), clusters=report["clusters"])
        time.sleep(1)


def converge(module: AnsibleModule, executable: str) -> Report:
    """Brings the policy file up to date and runs pghuge. A policy that pghuge rejects is never written."""
    if module.params["state"] == "healthy":
        return await_health(module, executable)
    dry = ["--dry-run"] if module.check_mode else []
    if module.params["policy"] is None or module.params["state"] == "absent":
        return run(module, executable, *dry)
    before, after = read_policy(), render_policy(module.params["policy"])
    if before == after:
        return run(module, executable, *dry)

    report = run_on_draft(module, executable, after, "--dry-run")
    if (report["error"] or {}).get("id") in ("policy-invalid", "usage"):
        return report
    if not module.check_mode:
        write_file(POLICY, after)
        report = run(module, executable)
    report["changed"] = True
    report["diff"] = [{"before_header": POLICY, "after_header": POLICY, "before": before, "after": after}]
    return report


@contextlib.contextmanager
def temporary_copy(module: AnsibleModule, package: str) -> Iterator[str]:
    """Gives the path of a pghuge that is gone again afterwards."""
    with open(package, "rb") as file:
        is_binary = file.read(4) == b"\x7fELF"
    with tempfile.TemporaryDirectory(prefix=PREVIEW if os.geteuid() == 0 else "pghuge-preview-") as tree:
        if is_binary:
            unpack = ["sh", "-c", 'install -D "$1" "$2"%s' % INSTALLED, "sh"]
        elif package.endswith(".rpm"):
            unpack = ["sh", "-c", 'rpm2archive - <"$1" | tar -xzC "$2"', "sh"]
        else:
            unpack = ["dpkg-deb", "--extract"]
        module.run_command([*unpack, package, tree], expand_user_and_vars=False, check_rc=True)
        yield tree + INSTALLED


def preview(module: AnsibleModule, package: str) -> Report:
    with temporary_copy(module, package) as executable:
        report = converge(module, executable)
    # Installing the package enables the guard.
    report["findings"] = [finding for finding in report["findings"] if finding["id"] != "no-guard"]
    return report


def show(module: AnsibleModule, executable: str) -> Report:
    """The result of the states status and report."""
    if module.params["state"] == "status":
        status = run(module, executable)
        del status["rc"]
        return {"status": status}
    code, stdout, stderr = capture(executable, "report", "--", *module.params["files"])
    if code != 0:
        return {"failed": True, "msg": stderr, "table": stdout.splitlines(), "outdated": "unknown command" in stderr}
    return {"table": stdout.splitlines()}


def describe(finding: Dict[str, Any]) -> str:
    where = finding["cluster"] + ": " if finding["cluster"] else ""
    return ("%s%s [%s] %s" % (where, finding["message"], finding["id"], finding["fix"] or "")).rstrip()


def finish(module: AnsibleModule, report: Report) -> None:
    steps = ["%d. %s\n%s" % (n, step["summary"], step["diff"]) for n, step in enumerate(report["steps"], 1)]
    if steps and report["outcome"] in ("planned", "applied"):
        report.setdefault("diff", []).append({"prepared": "\n".join(step.rstrip("\n") for step in steps)})
    for finding in report["findings"]:
        if finding["severity"] == "warning" and module.params["state"] != "healthy":
            module.warn(describe(finding))
    if report["rc"] == 0:
        module.exit_json(**report)
    blockers = [describe(finding) for finding in report["findings"] if finding["severity"] == "blocker"]
    module.fail_json(msg="\n".join(blockers) or report["error"]["message"], **report)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent", "restarted", "healthy", "status", "report"], "default": "present"},
            "policy": {"type": "dict"},
            "no_restart": {"type": "bool", "default": False},
            "force": {"type": "bool", "default": False},
            "at_boot": {"type": "bool", "default": False},
            "page_size": {"type": "str"},
            "clusters": {"type": "list", "elements": "str", "default": []},
            "pgdata": {"type": "list", "elements": "str", "default": []},
            "patroni_leader": {"type": "str", "choices": ["wait", "restart", "switchover"]},
            "when_busy": {"type": "str", "choices": ["wait", "proceed"]},
            "accept": {"type": "list", "elements": "str", "default": []},
            "reason": {"type": "str"},
            "window": {"type": "str"},
            "health_timeout": {"type": "int", "default": 0},
            "expect_streaming": {"type": "bool", "default": True},
            "expect_clusters": {"type": "list", "elements": "dict", "default": []},
            "files": {"type": "list", "elements": "path", "default": []},
            "executable": {"type": "str", "default": "pghuge"},
            "preview_package": {"type": "str"},
        },
        supports_check_mode=True,
    )
    executable: Optional[str] = shutil.which(module.params["executable"])
    shows = module.params["state"] in ("status", "report")
    try:
        # The action plugin passes the package on only after a run without it has shown the need.
        if shows and module.params["preview_package"]:
            with temporary_copy(module, module.params["preview_package"]) as copy:
                module.exit_json(**show(module, copy))
        elif shows and executable:
            module.exit_json(**show(module, executable))
        elif module.params["state"] == "healthy" and module.params["preview_package"]:
            finish(module, preview(module, module.params["preview_package"]))
        elif executable:
            finish(module, converge(module, executable))
        elif module.params["state"] == "absent" and not has_journal():
            module.exit_json(changed=False, outcome="unchanged", restart_pending=False, reboot_required=False, clusters=[])
        elif module.check_mode and module.params["preview_package"]:
            finish(module, preview(module, module.params["preview_package"]))
        else:
            module.fail_json(msg="cannot find %s: install its package, or give the role pghuge_package" % module.params["executable"], not_installed=True)
    except (OSError, ValueError) as error:
        module.fail_json(msg="cannot use the policy or the package: %s" % error)


if __name__ == "__main__":
    main()
