---
# The rolling playbook sets pghuge_part to the data directories whose turn it is, on a host that takes several turns.
# It sets pghuge_covered to the raised limits that every standby already runs with.
- name: Run pghuge
  pghuge.postgresql.pghuge:
    state: "{{ pghuge_state }}"
    policy: "{{ omit if pghuge_policy is none else pghuge_policy }}"
    no_restart: "{{ pghuge_no_restart }}"
    at_boot: "{{ pghuge_at_boot }}"
    page_size: "{{ pghuge_page_size or omit }}"
    clusters: "{{ [] if pghuge_part | default([]) else pghuge_clusters }}"
    pgdata: "{{ pghuge_part | default([]) or pghuge_pgdata }}"
    when_busy: "{{ pghuge_when_busy or omit }}"
    accept: "{{ [pghuge_accept, pghuge_covered | default([])] | flatten | select | list }}"
    window: "{{ pghuge_window or omit }}"
    patroni_leader: "{{ pghuge_patroni_leader or omit }}"
    reason: "{{ pghuge_reason or omit }}"
    executable: "{{ pghuge_executable }}"
    preview_package: "{{ pghuge_package or omit }}"
  register: pghuge_result
