---
- name: Move PostgreSQL onto huge pages, a host at a time, and stop at the first failure
  hosts: "{{ pghuge_hosts | default('postgresql') }}"
  serial: "{{ pghuge_serial | default(1) }}"
  any_errors_fatal: true
  become: true
  gather_facts: false
  roles:
    - pghuge.postgresql.pghuge
