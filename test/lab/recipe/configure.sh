#!/usr/bin/env bash
# Runs inside the new root and turns it into the lab's guest.
#
# Under software emulation every process costs a tenth of a second or more, so most of this
# is about starting fewer of them. What pghuge drives (GRUB's scripts, systemd-sysctl, D-Bus,
# PostgreSQL's units) stays as Debian ships it.
set -euo pipefail

write() {
	mkdir -p "$(dirname "$1")"
	cat >"$1"
}

configure_host() {
	echo lab >/etc/hostname
	echo '127.0.0.1 localhost lab' >/etc/hosts
	: >/etc/resolv.conf
	echo LANG=C.UTF-8 >/etc/locale.conf
	systemd-id128 new >/etc/machine-id
	mkdir -p /boot/efi
	write /etc/fstab <<-END
		LABEL=root /         ext4 noatime           0 0
		LABEL=ESP  /boot/efi vfat noauto,umask=0077 0 0
	END
}

configure_ssh() {
	# sshd starts root's shell for every command, and dash starts faster than bash.
	usermod --shell /bin/sh root
	rm /etc/ssh/ssh_host_*
	write /etc/ssh/sshd_config.d/lab.conf <<-END
		HostKey /etc/ssh/lab_host_key
		KexAlgorithms curve25519-sha256
		UsePAM no
	END
	# The harness waits for this line, as a connection made too early hangs in QEMU's retries.
	write /etc/systemd/system/ssh.service.d/lab.conf <<-END
		[Service]
		ExecStartPre=
		ExecStartPost=/bin/sh -c 'echo "lab: sshd is listening" >/dev/ttyS0'
	END
}

configure_network() {
	echo virtio_net | write /etc/modules-load.d/lab.conf
	write /etc/lab-network <<-END
		address replace 10.0.2.15/24 dev eth0
		link set eth0 up
	END
	write /etc/systemd/system/lab-network.service <<-END
		[Unit]
		Description=Static address for QEMU's forwarded ssh port
		DefaultDependencies=no
		After=systemd-modules-load.service
		Before=network.target

		[Service]
		Type=oneshot
		RemainAfterExit=yes
		ExecStart=/usr/bin/ip -batch /etc/lab-network

		[Install]
		WantedBy=sysinit.target
	END
	systemctl enable lab-network.service
}

configure_grub() {
	local args=(
		console=ttyS0 net.ifnames=0
		mitigations=off norandmaps nokaslr init_on_alloc=0 audit=0 lsm=capability
		# Fine timers, and the switches of task that they bring, cost a quarter of the emulator's time.
		highres=off nohz=off psi=0 cryptomgr.notests transparent_hugepage=madvise
		# An emulated CPU on a busy host fails the kernel's timing checks.
		no_timer_check tsc=reliable nowatchdog
	)
	sed -i -e 's/^GRUB_TIMEOUT=.*/GRUB_TIMEOUT=0/' \
		-e 's/^#GRUB_TERMINAL=.*/GRUB_TERMINAL=console/' \
		-e "s/^GRUB_CMDLINE_LINUX=.*/GRUB_CMDLINE_LINUX=\"${args[*]}\"/" /etc/default/grub
	chmod -x /etc/grub.d/{05_debian_theme,20_linux_xen,25_bli,30_os-prober,30_uefi-firmware}
}

trim_boot() {
	systemctl disable e2scrub_reap.service grub-common.service remote-fs.target systemd-pstore.service \
		{apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim}.timer
	systemctl mask getty.target getty@tty1.service kmod-static-nodes.service ldconfig.service \
		modprobe@.service dev-mqueue.mount proc-sys-fs-binfmt_misc.automount \
		sys-{fs-fuse-connections,kernel-config,kernel-tracing}.mount systemd-tmpfiles-clean.timer \
		systemd-{binfmt,boot-random-seed,boot-update,firstboot,hwdb-update,journal-catalog-update}.service \
		systemd-{random-seed,sysusers,tmpfiles-setup-dev,tmpfiles-setup-dev-early,update-done}.service \
		dracut-shutdown.service systemd-udev-load-credentials.service
	# Out of the boot but not masked: reboot(8) asks logind, and D-Bus starts it then.
	ln -s /dev/null /etc/systemd/system/multi-user.target.wants/systemd-logind.service

	# Generators also run at every daemon-reload.
	mkdir -p /etc/systemd/system-generators
	local name
	for name in bless-boot debug getty gpt-auto hibernate-resume rc-local run ssh system-update sysv tpm2; do
		ln -s /dev/null "/etc/systemd/system-generators/systemd-$name-generator"
	done

	write /etc/systemd/system/systemd-udev-trigger.service.d/lab.conf <<-END
		[Service]
		ExecStart=
		ExecStart=-udevadm trigger --action=add --subsystem-match=block --subsystem-match=virtio
	END
}

switch_off_extras() {
	systemctl disable corosync.service pacemaker.service etcd.service patroni.service pgbouncer.service tuned.service
	touch /etc/cloud/cloud-init.disabled
	write /etc/cloud/cloud.cfg.d/99-lab.cfg <<-END
		datasource_list: [NoCloud, None]
		network: {config: disabled}
		preserve_hostname: true
		ssh_deletekeys: false
		ssh_genkeytypes: [ed25519]
	END

	# kernel-install would otherwise run dracut and depmod, for minutes, to write one boot entry.
	mkdir -p /etc/kernel/install.d
	local plugin
	for plugin in 50-depmod 50-dracut 51-dracut-rescue; do
		ln -s /dev/null "/etc/kernel/install.d/$plugin.install"
	done
}

# The stock initramfs starts udev and a hundred other processes to do the same.
build_initramfs() {
	local kernel tree module
	kernel=$(linux-version list)
	tree=$(mktemp -d)
	mkdir "$tree"/{dev,root}
	cp --parents /usr/lib/klibc/bin/{insmod,mount,run-init,sh} /usr/lib/klibc-*.so "$tree"
	ln -s usr/lib "$tree/lib"
	{
		echo '#!/usr/lib/klibc/bin/sh -e'
		echo 'PATH=/usr/lib/klibc/bin'
		for module in $(modprobe --set-version "$kernel" --show-depends virtio_blk | awk '$1 == "insmod" {print $2}'); do
			xz --decompress --stdout "$module" >"$tree/$(basename "$module" .xz)"
			echo "insmod /$(basename "$module" .xz)"
		done
		echo 'mount -t devtmpfs devtmpfs /dev'
		echo 'mount -t ext4 -o ro /dev/vda3 /root'
		echo 'mount -o move /dev /root/dev'
		echo 'exec run-init /root /sbin/init "$@"'
	} >"$tree/init"
	chmod 755 "$tree/init" "$tree"
	(cd "$tree" && find . | cpio --quiet --create --format=newc) >"/boot/initrd.img-$kernel"
	rm -r "$tree"
}

configure_host
configure_ssh
configure_network
configure_grub
trim_boot
switch_off_extras
build_initramfs

# Without --port, a server on the build host would push this one to 5433.
pg_createcluster --port 5432 --locale C.UTF-8 17 main -- --no-sync
