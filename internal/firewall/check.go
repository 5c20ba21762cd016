package firewall

import (
	"errors"
	"fmt"
	"os"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/pghuge/pghuge/internal/proc"
	"github.com/pghuge/pghuge/internal/safefile"
)

var errNoCapability = errors.New("pghuge runs without the capability CAP_NET_ADMIN")

// Check says why no table could be made. It changes nothing and loads no module, so nil is no promise.
// A user other than root learns nothing about the run that root will make.
func Check(root safefile.Root) error {
	if root.Dir != "" || os.Geteuid() != 0 {
		return nil
	}
	if proc.Self(root).Status().Lacks(unix.CAP_NET_ADMIN) {
		return errNoCapability
	}
	loadsModules := root.Text("/proc/sys/kernel/modules_disabled") == "0"
	if loadsModules && !root.Exists("/sys/module/nf_tables") {
		return checkNetlink()
	}
	return Load()
}

// checkNetlink opens a socket of a kind that needs no module.
func checkNetlink() error {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return explain(err)
	}
	return unix.Close(socket)
}

// Load asks nftables a question, for which the kernel loads its modules if it has to.
func Load() error {
	_, err := new(nftables.Conn).ListTablesOfFamily(nftables.TableFamilyINet)
	return explain(err)
}

// explain names the usual cause of an error from netlink.
func explain(err error) error {
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case unix.EAFNOSUPPORT:
		return fmt.Errorf("pghuge may not open a netlink socket, as under a unit's RestrictAddressFamilies (%w)", errno)
	case unix.EPERM, unix.EACCES:
		return fmt.Errorf("pghuge may not use nftables, which takes CAP_NET_ADMIN over the server's network (%w)", errno)
	case unix.EPROTONOSUPPORT, unix.EOPNOTSUPP, unix.EINVAL, unix.ENOENT:
		return fmt.Errorf("the kernel lacks nftables, or its family inet (%w)", errno)
	}
	return err
}
