---
# A deb or an rpm on the controller. Empty means that the host has pghuge already.
pghuge_package: ""

# Whether the host may reboot, when the pages come in no other way.
pghuge_reboot: false
pghuge_reboot_timeout: 1800

# These go to the module: see `ansible-doc pghuge.postgresql.pghuge`.
pghuge_state: present
pghuge_policy: null
pghuge_no_restart: false
pghuge_at_boot: false
pghuge_page_size: ""
pghuge_clusters: []
pghuge_pgdata: []
pghuge_patroni_leader: ""
pghuge_when_busy: ""
pghuge_accept: []
pghuge_reason: ""
pghuge_window: ""
pghuge_executable: pghuge

# These are for the rolling playbook.
pghuge_serial: 1
pghuge_standbys_together: 1
pghuge_health_timeout: 600
pghuge_expect_streaming: true

# These are for the survey playbook, and are on the controller.
pghuge_survey_dir: pghuge-survey
pghuge_controller_executable: pghuge
