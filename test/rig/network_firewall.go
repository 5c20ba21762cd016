package rig

import (
	"os"
	"testing"
)

// Firewall runs a script that has nft, iptables and ufw, on the sandbox's network.
func Firewall(t testing.TB, script string, args ...string) string {
	t.Helper()
	if !inSandbox() {
		Lacks(t, "root")
	}
	tree := Tools() + "/firewall"
	if _, err := os.Stat(tree + "/sbin/ufw"); err != nil {
		Lacks(t, "nft and ufw: scripts/setup.sh firewall unpacks them")
	}
	// ufw has its paths built in, so the packages are laid over /usr.
	const installed = `mkdir -p /run/firewall/sbin
		for name in ip{,6}tables{,-restore,-save}; do ln -sf xtables-nft-multi "/run/firewall/sbin/$name"; done
		mount -t overlay -o "lowerdir=/run/firewall:$0:/usr" firewall /usr
		PATH=/usr/sbin:/usr/bin
		`
	return Sh(t, `unshare --mount bash -euo pipefail -c "$@"`, append([]string{installed + script, tree}, args...)...)
}

// Ruleset is all of the sandbox's nftables, without the counters.
func Ruleset(t testing.TB) string {
	t.Helper()
	return Firewall(t, "nft --stateless list ruleset 2>/dev/null")
}

// EnableUfw has ufw shut out all but some TCP ports, until the test ends.
func EnableUfw(t testing.TB, ports ...string) {
	t.Helper()
	t.Cleanup(func() { Firewall(t, "nft flush ruleset; rm -r /etc/ufw /etc/default/ufw") })
	Firewall(t, `mkdir -p /etc/ufw/applications.d /etc/default
		cp /usr/share/ufw/ufw.conf /usr/share/ufw/iptables/*.rules /etc/ufw
		sed -E '/^IPT_(SYSCTL|MODULES)=/d' /usr/etc/default/ufw >/etc/default/ufw
		sed -i 's/^LOGLEVEL=.*/LOGLEVEL=off/' /etc/ufw/ufw.conf
		for port; do ufw allow "$port/tcp"; done
		ufw --force enable`, ports...)
}
