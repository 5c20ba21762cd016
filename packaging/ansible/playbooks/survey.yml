---
- name: Collect every host's status, and print one table
  hosts: "{{ pghuge_hosts | default('postgresql') }}"
  become: true
  gather_facts: false
  # The table waits for every host, which the free strategy would not.
  strategy: linear
  tasks:
    - name: Survey the fleet
      ansible.builtin.import_role:
        name: pghuge.postgresql.pghuge
        tasks_from: survey
