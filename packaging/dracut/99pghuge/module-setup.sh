#!/bin/bash
# Keeps pghuge's page count out of the initramfs. There it would be applied before
# the guard can run, and would outlive a rollback.

check() {
	return 0
}

depends() {
	return 0
}

install() {
	rm -f "${initdir:?}/etc/sysctl.d/zz-pghuge.conf"
}
