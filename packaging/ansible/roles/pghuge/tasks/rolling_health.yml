---
- name: Wait until this host and those that it replicates with are healthy
  pghuge.postgresql.pghuge:
    state: healthy
    health_timeout: "{{ pghuge_health_timeout }}"
    expect_clusters: "{{ hostvars[item].pghuge_survey.clusters }}"
    policy: "{{ hostvars[item].pghuge_asking.policy if hostvars[item].pghuge_asking.policy is mapping else omit }}"
    clusters: "{{ hostvars[item].pghuge_asking.clusters }}"
    pgdata: "{{ hostvars[item].pghuge_asking.pgdata }}"
    expect_streaming: "{{ hostvars[item].pghuge_asking.expect_streaming }}"
    executable: "{{ hostvars[item].pghuge_asking.executable }}"
    preview_package: "{{ hostvars[item].pghuge_asking.package or omit }}"
  delegate_to: "{{ item }}"
  loop: "{{ pghuge_watched }}"
  register: pghuge_health
  when: not ansible_check_mode and pghuge_survey.clusters is defined
