---
- name: Install pghuge
  ansible.builtin.import_tasks: install.yml
  when: pghuge_package | length > 0 and pghuge_state != 'absent'

- name: Converge
  ansible.builtin.import_tasks: apply.yml

- name: Finish by way of a reboot
  ansible.builtin.include_tasks: reboot.yml
  when:
    - pghuge_result.reboot_required and pghuge_reboot | bool and not pghuge_no_restart | bool
    - pghuge_state != 'restarted'
    # A reboot would stop the clusters whose turn has not come.
    - not pghuge_part | default([])
