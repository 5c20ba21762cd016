package sim

import (
	"os"
	"path/filepath"
	"strings"
)

// Defect is what keeps a server from starting, and does no harm to one that runs. The zero value is none.
type Defect string

// The defects. The first three are pending settings, and the others changes on the host.
const (
	MissingLibrary Defect = "a library that is not installed"
	// FailingLibrary gives up only once it meets the data, so nothing short of a real start shows it.
	FailingLibrary Defect = "a library that fails on the data"
	NoCertificate  Defect = "ssl without a certificate"
	BadHBA         Defect = "a bad line in pg_hba.conf"
	OpenDataDir    Defect = "a data directory that others can read"
)

var fatalMessages = map[Defect]string{
	MissingLibrary: `could not access file "missing": No such file or directory`,
	FailingLibrary: "failing: the catalog is from another version of the extension",
	NoCertificate:  `could not load server certificate file "server.crt": No such file or directory`,
	BadHBA:         "could not load pg_hba.conf",
	OpenDataDir:    "data directory has invalid permissions",
}

const soundHBA = "local all all peer\n"

// Defects lists those that the cluster can have. The last resort, which FailingLibrary takes, needs a login to learn
// the old value, and is not for a server of Patroni's.
func (c *Cluster) Defects() []Defect {
	switch {
	case c.member != nil:
		return []Defect{BadHBA, OpenDataDir}
	case c.Spec.NoLogin:
		return []Defect{BadHBA, OpenDataDir, MissingLibrary, NoCertificate}
	}
	return []Defect{BadHBA, OpenDataDir, MissingLibrary, NoCertificate, FailingLibrary}
}

// Defect is what a start from the files would fail on.
func (c *Cluster) Defect() Defect { return c.defect(c.Next()) }

func (c *Cluster) defect(s Settings) Defect {
	switch {
	case must(os.Stat(c.host.dir+c.DataDir)).Mode()&0o027 != 0:
		return OpenDataDir
	case s.library == "missing":
		return MissingLibrary
	case s.ssl:
		return NoCertificate
	case c.host.read(c.hbaFile()) != soundHBA:
		return BadHBA
	case s.library == "failing":
		return FailingLibrary
	}
	return ""
}

// Foreseeable is Defect, if it can be known while the server runs. A start that has failed on one makes it known.
func (c *Cluster) Foreseeable() Defect {
	defect := c.Defect()
	if defect == FailingLibrary && (c.Server == nil || !c.Server.overrides("shared_preload_libraries")) {
		return ""
	}
	return defect
}

// Unmeasurable reports whether its postgres gives up before it has told the size of its memory.
func (c *Cluster) Unmeasurable() bool { return c.Next().library == "missing" }

// Break gives the cluster a defect, as its operator might by mistake.
func (c *Cluster) Break(defect Defect) {
	switch defect {
	case MissingLibrary:
		c.Set("shared_preload_libraries", "'missing'")
	case FailingLibrary:
		c.Set("shared_preload_libraries", "'failing'")
	case NoCertificate:
		c.Set("ssl", "on")
	case BadHBA:
		c.writeHBA(strings.Replace(soundHBA, "peer", "pear", 1))
	case OpenDataDir:
		check(os.Chmod(c.host.dir+c.DataDir, 0o755))
	}
}

// Repair takes every defect away.
func (c *Cluster) Repair() {
	if c.Next().library != "" {
		c.Set("shared_preload_libraries", "''")
	}
	if c.Next().ssl {
		c.Set("ssl", "off")
	}
	c.writeHBA(soundHBA)
	check(os.Chmod(c.host.dir+c.DataDir, 0o700))
}

func (c *Cluster) hbaFile() string { return filepath.Dir(c.configFile) + "/pg_hba.conf" }

func (c *Cluster) writeHBA(content string) {
	c.host.write(c.hbaFile(), content)
	c.host.found[c.hbaFile()] = content
}
