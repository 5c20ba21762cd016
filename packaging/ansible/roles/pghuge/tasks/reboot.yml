---
- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: "{{ pghuge_reboot_timeout }}"
    # Logins open before the clusters have started.
    test_command: timeout 60 systemctl is-system-running --wait | grep -Eqx 'running|degraded'

- name: Converge again, which proves it
  ansible.builtin.include_tasks: apply.yml
  when: not ansible_check_mode

- name: Stop if the reboot did not help
  ansible.builtin.fail:
    msg: The host has rebooted and still needs a reboot. See `journalctl -b -t pghuge` there.
  when: not ansible_check_mode and pghuge_result.reboot_required
