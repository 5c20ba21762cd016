package discover

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/safefile"
)

// debian finds the clusters that pg_createcluster made.
func (d *discovery) debian() error {
	configs := d.Root.Glob(cluster.DebianDir + "/[1-9]*/*/postgresql.conf")
	if len(configs) > maxClusters {
		return errTooMany
	}
	for _, configFile := range configs {
		dir := filepath.Dir(configFile)
		name := strings.TrimPrefix(dir, cluster.DebianDir+"/")
		version, own, _ := strings.Cut(name, "/")
		c, err := d.debianCluster(name, configFile)
		if err != nil {
			d.ignore("cluster "+name, cluster.Unusable, err)
		}
		if c == nil || c.Debian != "" {
			continue
		}
		files := d.Files(c.Instance)
		c.Debian = name
		c.Home = c.DataDir
		c.ConfigFile = configFile
		c.BinDir = "/usr/lib/postgresql/" + version + "/bin"
		if c.Version == 0 {
			c.Version, _ = strconv.Atoi(version)
		}
		c.LogFile = fmt.Sprintf("/var/log/postgresql/postgresql-%s-%s.log", version, own)
		if target, err := files.Readlink(dir + "/log"); err == nil {
			c.LogFile = cluster.InDir(dir, target)
		}
		c.AtBoot = configfiles.DebianStartMode(d.Host, c) == "auto"

		// pg_ctlcluster reads these two with the grammar of postgresql.conf. The start check reports their errors.
		environment, _ := pgconf.Load(files, configfiles.DebianFile(d.Host, c, "environment"), "")
		for _, setting := range environment.Settings {
			c.Env = append(c.Env, strings.ToUpper(setting.Name)+"="+setting.Value)
		}
		c.OptionsFrom = configfiles.DebianFile(d.Host, c, "pg_ctl.conf")
		pgCtl, _ := pgconf.Load(files, c.OptionsFrom, "")
		c.Options = forwarded(strings.Fields(pgCtl.Value("pg_ctl_options", "")))
		d.attachNamedUnit(c, "postgresql@"+version+"-"+own+".service")
	}
	return nil
}

// debianCluster returns nil and no error for a cluster of an owner who does not count.
func (d *discovery) debianCluster(name, configFile string) (*cluster.Cluster, error) {
	// The directory tells the owner even where its files have been swapped for links.
	var uid int
	for _, path := range []string{filepath.Dir(configFile), configFile, "/var/lib/postgresql/" + name} {
		if info, err := d.Root.Stat(path); err == nil && uid == 0 {
			uid = safefile.Owner(info)
		}
	}
	who := "postgres"
	if uid != 0 {
		who = strconv.Itoa(uid)
	}
	owner, err := d.user(who)
	if err != nil {
		return nil, err
	}
	// With a configuration that cannot be read, the usual place is the best guess.
	dataDir := d.dataDirOf(owner, "/var/lib/postgresql/"+name, configFile)
	if !d.admits(dataDir, owner.UID) {
		d.ignore("cluster "+name+" of user "+owner.Name, cluster.OtherOwner, nil)
		return nil, nil
	}
	return d.add(dataDir, owner.UID)
}
