---
- name: Move the replicas onto huge pages one at a time, and prepare the leader
  hosts: "{{ pghuge_hosts | default('patroni') }}"
  serial: 1
  any_errors_fatal: true
  become: true
  gather_facts: false
  pre_tasks:
    # Extra variables would beat the two below, and either could cause a failover out of turn.
    - name: Leave the leader and reboots to this playbook
      ansible.builtin.assert:
        that: pghuge_patroni_leader == 'wait' and not pghuge_reboot | bool
        fail_msg: This playbook chooses pghuge_patroni_leader and pghuge_reboot itself. Leave them out of --extra-vars.
        quiet: true
      vars:
        pghuge_patroni_leader: wait
        pghuge_reboot: false
  roles:
    - role: pghuge.postgresql.pghuge
      pghuge_patroni_leader: wait
      pghuge_reboot: false
  post_tasks:
    - name: Note what is pending on this member
      ansible.builtin.set_fact:
        pghuge_leader_waits: "{{ 'leader' in waiting }}"
        pghuge_replica_waits: "{{ 'replica' in waiting }}"
      vars:
        waiting: "{{ pghuge_result.clusters | selectattr('restart_pending') | map(attribute='patroni') | select | map(attribute='role') | list }}"

    - name: Stop at a member that is not done
      ansible.builtin.assert:
        that: not pghuge_replica_waits and not pghuge_result.reboot_required
        fail_msg: This member still has a restart or a reboot pending, so no leader is switched over. The warnings above say why.
        quiet: true

- name: Switch over, and move the old leader
  hosts: "{{ pghuge_hosts | default('patroni') }}"
  serial: 1
  any_errors_fatal: true
  become: true
  gather_facts: false
  tasks:
    - name: Finish the leader
      when: pghuge_leader_waits
      block:
        - name: Switch over and restart
          ansible.builtin.include_role:
            name: pghuge.postgresql.pghuge
            tasks_from: apply
          vars:
            pghuge_patroni_leader: switchover

        - name: Stop at a leader that is not done
          ansible.builtin.assert:
            that: not pghuge_result.restart_pending
            fail_msg: The leader still has a restart pending. The warnings above say why.
            quiet: true
