#!/usr/bin/env bash
# Runs inside a copy of the guest's tree and turns it into the container.
set -euo pipefail
mkdir -p /usr/local/lib/systemd/system/multi-user.target.wants
cd /usr/local/lib/systemd/system

: >/etc/fstab
ln -sf /dev/null /etc/systemd/system/lab-network.service

# The network is private, so the harness reaches sshd through a socket in a shared directory.
cat >lab-ssh.socket <<-END
	[Unit]
	DefaultDependencies=no
	After=ssh.service

	[Socket]
	ListenStream=/run/lab/ssh
END
cat >lab-ssh.service <<-END
	[Service]
	ExecStart=/usr/lib/systemd/systemd-socket-proxyd 127.0.0.1:22
END
ln -s ../lab-ssh.socket multi-user.target.wants/

# pghuge's units stay out of containers, whose pool is not theirs. This one's is.
# An empty condition clears them all, so the guard's other one is set again.
for unit in pghuge pghuge-check pghuge-guard; do
	mkdir "$unit.service.d"
	printf '[Unit]\nConditionVirtualization=\n' >"$unit.service.d/lab.conf"
done
echo 'ConditionPathExists=/etc/sysctl.d/zz-pghuge.conf' >>pghuge-guard.service.d/lab.conf
