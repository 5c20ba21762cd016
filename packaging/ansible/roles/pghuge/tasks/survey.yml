---
- name: Find the controller's pghuge, to lend to hosts that have none  # noqa: run-once[task]
  ansible.builtin.set_fact:
    pghuge_lent: "{{ lookup('ansible.builtin.pipe', 'command -v ' ~ pghuge_controller_executable | quote ~ ' || true') }}"
  run_once: true

- name: Ask for the status
  pghuge.postgresql.pghuge:
    state: status
    clusters: "{{ pghuge_clusters }}"
    pgdata: "{{ pghuge_pgdata }}"
    executable: "{{ pghuge_executable }}"
    preview_package: "{{ pghuge_package or pghuge_lent or omit }}"
  register: pghuge_answer
  # A host that does not answer is a row of the table.
  ignore_unreachable: true
  ignore_errors: true

- name: Name this host's file
  ansible.builtin.set_fact:
    pghuge_status_file: "{{ pghuge_survey_dir | expanduser | realpath }}/{{ inventory_hostname | urlencode | replace('/', '%2F') }}.json"

# No host is changed, so these run in check mode too.
- name: Keep the files on the controller, and print the table
  delegate_to: localhost
  become: false
  check_mode: false
  diff: false
  vars:
    # An inventory's variable would beat the keyword.
    ansible_become: false
  block:
    - name: Make the directory  # noqa: risky-file-permissions
      ansible.builtin.file:
        path: "{{ pghuge_status_file | dirname }}"
        state: directory
      changed_when: false

    # The inventory's name is the one that --limit takes, and is unique. The first release gives no time.
    - name: Save the status
      ansible.builtin.copy:
        content: >
          {{ {'time': now(utc=true, fmt='%Y-%m-%dT%H:%M:%SZ')}
          | combine(pghuge_answer.status | default(pghuge_no_answer), {'hostname': inventory_hostname}) | to_nice_json }}
        dest: "{{ pghuge_status_file }}"
        mode: "0644"
      vars:
        pghuge_no_answer:
          format: 1
          error:
            id: failed
            message: "{{ 'unreachable: ' if pghuge_answer.unreachable | default(false) else '' }}{{ pghuge_answer.msg | default('no answer') }}"
      changed_when: false

    - name: Make the table  # noqa: run-once[task]
      pghuge.postgresql.pghuge:
        state: report
        files: "{{ ansible_play_hosts | map('extract', hostvars, 'pghuge_status_file') | list }}"
        executable: "{{ pghuge_controller_executable }}"
        preview_package: "{{ pghuge_package or omit }}"
      register: pghuge_report
      failed_when: not pghuge_report.table | default([])
      run_once: true

    - name: Print the table  # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ pghuge_report.table }}"
      run_once: true

    - name: List the hosts that could not be reached  # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "Could not reach: {{ pghuge_unreached | join(', ') }}"
      vars:
        pghuge_unreached: >-
          {{ ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, 'pghuge_answer'))
          | selectattr('1', 'unreachable') | map('first') | list }}
      when: pghuge_unreached | length > 0
      run_once: true
