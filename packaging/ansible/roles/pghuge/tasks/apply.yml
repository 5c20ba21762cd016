---
- name: Run pghuge
  pghuge.postgresql.pghuge:
    state: "{{ pghuge_state }}"
    policy: "{{ omit if pghuge_policy is none else pghuge_policy }}"
    no_restart: "{{ pghuge_no_restart }}"
    at_boot: "{{ pghuge_at_boot }}"
    page_size: "{{ pghuge_page_size or omit }}"
    clusters: "{{ pghuge_clusters }}"
    pgdata: "{{ pghuge_pgdata }}"
    patroni_leader: "{{ pghuge_patroni_leader or omit }}"
    executable: "{{ pghuge_executable }}"
    preview_package: "{{ pghuge_package or omit }}"
  register: pghuge_result
