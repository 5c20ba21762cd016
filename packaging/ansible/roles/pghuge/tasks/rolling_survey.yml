---
# A task that is delegated to this host sees the variables of the host that it runs for, so these are kept as a fact.
- name: Note how to ask this host
  ansible.builtin.set_fact:
    pghuge_asking:
      policy: "{{ none if pghuge_state == 'absent' else pghuge_policy }}"
      clusters: "{{ pghuge_clusters }}"
      pgdata: "{{ pghuge_pgdata }}"
      expect_streaming: "{{ pghuge_expect_streaming }}"
      executable: "{{ pghuge_executable }}"
      package: "{{ pghuge_package }}"

- name: Check that the host is healthy
  pghuge.postgresql.pghuge:
    state: healthy
    policy: "{{ pghuge_asking.policy if pghuge_asking.policy is mapping else omit }}"
    clusters: "{{ pghuge_clusters }}"
    pgdata: "{{ pghuge_pgdata }}"
    expect_streaming: "{{ pghuge_expect_streaming }}"
    executable: "{{ pghuge_executable }}"
    preview_package: "{{ pghuge_package or omit }}"
  register: pghuge_survey
  # A host that never had pghuge has nothing to undo.
  failed_when: pghuge_survey is failed and not (pghuge_survey.not_installed is defined and pghuge_state == 'absent')

- name: Work out the order  # noqa: run-once[task]
  ansible.builtin.set_fact:
    pghuge_order: >-
      {{ ansible_play_hosts_all | pghuge.postgresql.restart_order(hostvars, pghuge_serial, pghuge_standbys_together) }}
  run_once: true
  delegate_to: localhost
  delegate_facts: true
