---
- name: Find the primaries and the standbys, and stop unless every host is healthy
  hosts: "{{ pghuge_hosts | default('postgresql') }}"
  any_errors_fatal: true
  become: true
  gather_facts: false
  tasks:
    - name: Survey the hosts
      ansible.builtin.import_role:
        name: pghuge.postgresql.pghuge
        tasks_from: rolling_survey

# A play's keywords can read only the variables of a host that they name, so the order is kept on localhost.
- name: Move the standbys
  hosts: "{{ hostvars.localhost.pghuge_order.standbys.hosts | default('!all', true) }}"
  serial: "{{ hostvars.localhost.pghuge_order.standbys.batches | default(1, true) }}"
  any_errors_fatal: true
  become: true
  gather_facts: false
  tasks:
    - name: Take this host's turn
      ansible.builtin.include_role:
        name: pghuge.postgresql.pghuge
        tasks_from: rolling_turn
      loop: "{{ hostvars.localhost.pghuge_order.standbys.parts[inventory_hostname] }}"
      loop_control:
        loop_var: pghuge_part

- name: Move the primaries, and the servers that have no standby
  hosts: "{{ hostvars.localhost.pghuge_order.primaries.hosts | default('!all', true) }}"
  serial: "{{ hostvars.localhost.pghuge_order.primaries.batches | default(1, true) }}"
  any_errors_fatal: true
  become: true
  gather_facts: false
  tasks:
    - name: Take this host's turn
      ansible.builtin.include_role:
        name: pghuge.postgresql.pghuge
        tasks_from: rolling_turn
      loop: "{{ hostvars.localhost.pghuge_order.primaries.parts[inventory_hostname] }}"
      loop_control:
        loop_var: pghuge_part
