package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

// Claim is a sign that a program which is not PostgreSQL counts on a pool's idle pages.
type Claim struct {
	// Sign says what was seen, and where.
	Sign string
	// Size is the pool's, or 0 for any pool.
	Size size.PageSize
	// Group, if not 0, is whom the claim is for. It is none if that is a cluster's own group.
	Group int
}

// claimants are the programs that take their pages only when they start.
var claimants = []struct {
	what  string
	globs []string
	// mark is what such a file has outside its comments, if being there is not enough.
	mark string
	// sizes reads the page sizes that a file asks for. Without any, it may be each.
	sizes func(text string) []size.PageSize
}{
	{"a libvirt guest", []string{"/etc/libvirt/qemu/*.xml", "/etc/libvirt/lxc/*.xml"}, `<hugepages\b`, libvirtSizes},
	{"a Proxmox guest", []string{"/etc/pve/qemu-server/*.conf"}, `^hugepages:`, proxmoxSizes},
	{"an LXC container", []string{"/var/lib/lxc/*/config", "/etc/pve/lxc/*.conf"}, `hugetlb|hugepages`, nil},
	{"OpenStack Nova", []string{"/etc/nova/nova-compute.conf", "/etc/nova/nova.conf"}, ``, nil},
	{"DPDK", []string{"/etc/dpdk/dpdk.conf", "/etc/dpdk/interfaces"}, `^\s*(NR_\w+_PAGES=|pci\s)`, nil},
	{"Open vSwitch with DPDK", []string{"/etc/openvswitch/conf.db", "/var/lib/openvswitch/conf.db"}, `"dpdk-init"\W+(true|try)`, nil},
	{"VPP", []string{"/etc/vpp/startup.conf"}, ``, nil},
	{"an Oracle database", []string{"/etc/oratab"}, `^[^:\s]+:/`, nil},
	{"MySQL or MariaDB", []string{"/etc/my.cnf", "/etc/my.cnf.d/*.cnf", "/etc/mysql/*.cnf", "/etc/mysql/*/*.cnf"},
		`(?i)^\s*(loose[-_])?large[-_]pages\s*(=\s*["']?(1|on|true)\b|$|#)`, nil},
	{"a kubelet", []string{"/var/lib/kubelet/config.yaml", "/etc/kubernetes/kubelet.conf", "/var/lib/rancher/*/agent/kubelet.kubeconfig"}, ``, nil},
	{"a service with large pages", []string{
		"/etc/systemd/system/*.service", "/etc/systemd/system/*.service.d/*.conf", "/etc/default/*", "/etc/sysconfig/*",
		"/etc/*/jvm*.options", "/etc/*/jvm.options.d/*",
	}, `-XX:\+Use(LargePages|HugeTLBFS)\b|-mem-path\b|hugetlb=(on|2)\b|--huge-dir\b|--socket-mem\b|HUGETLB_MORECORE=`, nil},
}

// readClaims looks for signs of other users. That is needless while no pool has an idle page.
func readClaims(root safefile.Root, f Facts) (claims []Claim) {
	if !slices.ContainsFunc(f.Pools, func(p Pool) bool { return p.Available() > 0 }) {
		return nil
	}
	claims = slices.Concat(claimsInFiles(root), claimsOfMounts(root, f.DefaultSize))
	if group := int(parse.Int(root.Text("/proc/sys/vm/hugetlb_shm_group"))); group != 0 {
		claims = append(claims, Claim{Sign: fmt.Sprintf("vm.hugetlb_shm_group is %d", group), Group: group})
	}
	return claims
}

var comments = regexp.MustCompile(`(?m)^\s*[#;].*|<!--(?s:.*?)-->`)

func claimsInFiles(root safefile.Root) (claims []Claim) {
	for _, claimant := range claimants {
		var paths []string
		for _, glob := range claimant.globs {
			paths = append(paths, root.Glob(glob)...)
		}
		if len(paths) == 0 {
			continue
		}
		mark := regexp.MustCompile("(?m)" + claimant.mark)
		for _, path := range paths {
			content, err := root.ReadFile(path)
			text := comments.ReplaceAllString(string(content), "")
			// A guest's definition is root's alone, and without root it may say anything.
			hiddenGuest := errors.Is(err, fs.ErrPermission) && claimant.sizes != nil
			if !mark.MatchString(text) && !hiddenGuest {
				continue
			}
			sizes := []size.PageSize{0}
			if claimant.sizes != nil && claimant.sizes(text) != nil {
				sizes = claimant.sizes(text)
			}
			for _, pageSize := range sizes {
				claims = append(claims, Claim{Sign: fmt.Sprintf("%s (%s)", claimant.what, path), Size: pageSize})
			}
		}
	}
	return claims
}

var (
	libvirtPage = regexp.MustCompile(`<page\s[^>]*>`)
	libvirtSize = regexp.MustCompile(`\bsize=["'](\d+)`)
	libvirtUnit = regexp.MustCompile(`\bunit=["'](\w)`)
	proxmoxSize = regexp.MustCompile(`(?m)^hugepages:\s*(\d*)`)
)

func libvirtSizes(text string) (sizes []size.PageSize) {
	for _, page := range libvirtPage.FindAllString(text, -1) {
		unit := "k"
		if m := libvirtUnit.FindStringSubmatch(page); m != nil {
			unit = m[1]
		}
		if m := libvirtSize.FindStringSubmatch(page); m != nil {
			sizes = append(sizes, inUnit(m[1], unit))
		}
	}
	return sizes
}

func proxmoxSizes(text string) (sizes []size.PageSize) {
	for _, m := range proxmoxSize.FindAllStringSubmatch(text, -1) {
		sizes = append(sizes, inUnit(m[1], "m")) // "any" gives 0
	}
	return sizes
}

// inUnit is 0 for a unit that it does not know.
func inUnit(number, unit string) size.PageSize {
	units := map[string]size.Bytes{"b": 1, "k": size.KB, "m": size.MB, "g": size.GB}
	return size.PageSize(size.Bytes(parse.Int(number)) * units[strings.ToLower(unit)])
}

var (
	hugetlbfsMount = regexp.MustCompile(`(?m)^\S+ (\S+) hugetlbfs (\S+)`)
	mountPageSize  = regexp.MustCompile(`\bpagesize=(\d+)(\w)`)
)

// claimsOfMounts goes by hugetlbfs, which PostgreSQL does not use. Only the empty mount that systemd makes says nothing.
func claimsOfMounts(root safefile.Root, defaultSize size.PageSize) (claims []Claim) {
	const stock = "/dev/hugepages"
	for _, m := range hugetlbfsMount.FindAllStringSubmatch(root.Text("/proc/self/mounts"), -1) {
		claim := Claim{Sign: "a hugetlbfs mount (" + m[1] + ")", Size: defaultSize}
		if option := mountPageSize.FindStringSubmatch(m[2]); option != nil {
			claim.Size = inUnit(option[1], option[2])
		}
		if m[1] == stock {
			claim.Sign = "a file on hugetlbfs (under " + stock + ")"
		}
		if m[1] != stock || holdsFile(root, stock) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// holdsFile passes over empty directories, which libvirt makes whether or not a guest needs them.
func holdsFile(root safefile.Root, dir string) bool {
	const depth = 4
	for level := 1; level <= depth; level++ {
		for _, path := range root.Glob(dir + strings.Repeat("/*", level)) {
			if info, err := root.Stat(path); err == nil && info.Mode().IsRegular() {
				return true
			}
		}
	}
	return false
}
