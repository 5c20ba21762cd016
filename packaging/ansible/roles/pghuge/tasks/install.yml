---
- name: Copy the package
  ansible.builtin.copy:
    src: "{{ pghuge_package }}"
    dest: /var/cache/pghuge{{ pghuge_package | splitext | last }}
    owner: root
    group: root
    mode: "0644"
  diff: false
  register: pghuge_copy

# In check mode a new package has not arrived, and the task above has reported the change.
- name: Install the package
  when: not (ansible_check_mode and pghuge_copy is changed)
  block:
    - name: Install the deb
      ansible.builtin.apt:
        deb: /var/cache/pghuge.deb
      when: not pghuge_package.endswith('.rpm')

    - name: Install the rpm
      ansible.builtin.dnf:
        name: /var/cache/pghuge.rpm
        # `make package` does not sign, and the file came from the controller.
        disable_gpg_check: true
      when: pghuge_package.endswith('.rpm')
