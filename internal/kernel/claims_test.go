package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
)

func TestSignsOfOtherUsersAreFoundAndLookalikesAreNot(t *testing.T) {
	const (
		guest, stock = "/etc/libvirt/qemu/a.xml", "hugetlbfs /dev/hugepages hugetlbfs rw,pagesize=2M 0 0"
		none, each   = "[]", "[0]"
		small, large = "[2048]", "[1048576]"
	)
	for _, test := range []struct{ path, text, kB string }{
		{guest, "<domain><memoryBacking><hugepages/></memoryBacking></domain>", each},
		{guest, "<hugepages>\n<page unit='GiB' size='1'/></hugepages>", large},
		{guest, `<hugepages><page size="2048"/></hugepages>`, small},
		{guest, "<domain><!--\n<hugepages/>\n--></domain>", none},
		{"/etc/pve/qemu-server/100.conf", "cores: 2\nhugepages: 1024\n", large},
		{"/etc/pve/qemu-server/100.conf", "hugepages: any\n", each},
		{"/etc/pve/qemu-server/100.conf", "#hugepages: 2\nmemory: 512\n", none},
		{"/etc/dpdk/dpdk.conf", "NR_2M_PAGES=64", each},
		{"/etc/dpdk/dpdk.conf", "#NR_2M_PAGES=64", none},
		{"/etc/openvswitch/conf.db", `{"other_config":["map",[["dpdk-init","true"]]]}`, each},
		{"/etc/oratab", "ORCL:/u01/app/oracle:Y", each},
		{"/etc/oratab", "# $ORACLE_SID:$ORACLE_HOME:<N|Y>:", none},
		{"/etc/mysql/mariadb.conf.d/50-server.cnf", "[mysqld]\nlarge-pages\n", each},
		{"/etc/my.cnf", "large_pages = ON", each},
		{"/etc/my.cnf", "large_pages = 0", none},
		{"/etc/systemd/system/kafka.service.d/a.conf", `Environment="OPTS=-XX:+UseLargePages"`, each},
		{"/etc/default/kafka", "OPTS=-XX:-UseLargePages", none},
		{"/var/lib/kubelet/config.yaml", "kind: KubeletConfiguration", each},
		{"/proc/sys/vm/hugetlb_shm_group", "54321", each},
		{"/proc/sys/vm/hugetlb_shm_group", "0", none},
		{"/proc/self/mounts", stock + "\nnodev /mnt/huge hugetlbfs rw,pagesize=1024M 0 0", large},
		{"/dev/hugepages/dpdk/rtemap_0", "", small},
		{"/dev/hugepages/libvirt/qemu/", "", none},
	} {
		root := safefile.Root{Dir: t.TempDir()}
		for _, file := range [][2]string{{"/proc/self/mounts", stock}, {test.path, test.text}} {
			dir, name := filepath.Split(root.Path(file[0]))
			err := os.MkdirAll(dir, 0o755)
			if name != "" {
				err = os.WriteFile(dir+name, []byte(file[1]), 0o644)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		const pageSize = size.PageSize(2 * size.MB)
		pool := Pool{Size: pageSize}
		pool.Total = 1
		pool.Free = 1
		var kB []int64
		for _, claim := range readClaims(root, Facts{DefaultSize: pageSize, Pools: []Pool{pool}}) {
			kB = append(kB, int64(claim.Size)>>10)
		}
		if fmt.Sprint(kB) != test.kB {
			t.Errorf("%s with %q claims pages of %v kB, want %s", test.path, test.text, kB, test.kB)
		}
	}
}
