---
# The survey may be hours old by now.
- name: Check the other copies
  ansible.builtin.import_tasks: rolling_health.yml
  vars:
    pghuge_watched: "{{ hostvars.localhost.pghuge_order.peers[inventory_hostname] }}"

- name: Run the role
  ansible.builtin.import_tasks: main.yml

- name: Stop at a restart that is still owed
  ansible.builtin.fail:
    msg: >-
      {{ pghuge_owing | map(attribute='name') | join(', ') }} still owes a restart, so the play stops here.
      The warnings above say why.
      {{ 'Use pghuge.postgresql.patroni for Patroni members.' if pghuge_owing | selectattr('patroni') | list else '' }}
  vars:
    pghuge_owing: "{{ pghuge_result.clusters | selectattr('restart_pending') | list }}"
    # The policy may be a file that only the host has, so pghuge's reason is the one sign of this setting.
    pghuge_never: "{{ pghuge_result.findings | selectattr('message', 'contains', 'restart.mode is \"never\"') | list }}"
  when: not ansible_check_mode and pghuge_owing and not pghuge_no_restart | bool and not pghuge_never

- name: Check every copy
  ansible.builtin.import_tasks: rolling_health.yml
  vars:
    pghuge_watched: "{{ [inventory_hostname] + hostvars.localhost.pghuge_order.peers[inventory_hostname] }}"
