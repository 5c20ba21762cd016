---
# The survey may be hours old by now.
- name: Check the other copies
  ansible.builtin.import_tasks: rolling_health.yml
  vars:
    pghuge_watched: "{{ ([inventory_hostname] if pghuge_followed else []) + hostvars.localhost.pghuge_order.peers[inventory_hostname] }}"
    # A primary's own limits are compared with those of its standbys on other hosts.
    pghuge_followed: >-
      {{ pghuge_survey.clusters | default([]) | selectattr('replication.standbys_elsewhere', 'defined')
      | selectattr('replication.standbys_elsewhere') | list }}

- name: Run the role
  ansible.builtin.import_tasks: main.yml
  vars:
    pghuge_covered: "{{ pghuge_health.results | default([]) | pghuge.postgresql.covered_limits(inventory_hostname, pghuge_part) }}"

- name: Stop at a restart that is still pending
  ansible.builtin.fail:
    msg: >-
      {{ pghuge_waiting | map(attribute='name') | join(', ') }} still has a restart pending, so the play stops here.
      The warnings above say why.
      {{ 'Use pghuge.postgresql.patroni for Patroni members.' if pghuge_waiting | selectattr('patroni') | list else '' }}
  vars:
    pghuge_waiting: "{{ pghuge_result.clusters | selectattr('restart_pending') | list }}"
    # The policy may be a file that only the host has, so pghuge's reason is the one sign of this setting.
    pghuge_never: "{{ pghuge_result.findings | selectattr('message', 'contains', 'restart.mode is \"never\"') | list }}"
  when: not ansible_check_mode and pghuge_waiting and not pghuge_no_restart | bool and not pghuge_never

- name: Check every copy
  ansible.builtin.import_tasks: rolling_health.yml
  vars:
    pghuge_watched: "{{ [inventory_hostname] + hostvars.localhost.pghuge_order.peers[inventory_hostname] }}"
