#!/bin/bash
# Runs inside the new root, and turns it into the guest with SELinux.
set -euo pipefail
# shellcheck source=test/lab/platforms/common-guest.sh
source /lab/common-guest.sh

configure_guest
sed -i 's/^SELINUX=.*/SELINUX=enforcing/' /etc/selinux/config
rm -f /.autorelabel
# The kernel's own log drops denials that come in a burst.
systemctl enable systemd-journald-audit.socket
