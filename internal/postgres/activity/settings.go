package activity

import (
	"time"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/postgres/configfiles"
	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// settingsQuery asks when the server has last read its files.
const settingsQuery = `select 'loaded', (extract(epoch from pg_conf_load_time()) * 1000000)::bigint`

// loadTime is the start, unless the server has told of a reload.
func loadTime(c *cluster.Cluster, answer sql.Result) time.Time {
	if rows := answer.Rows.Of("loaded"); len(rows) > 0 {
		return time.UnixMicro(parse.Int(rows[0][0]))
	}
	return c.Server.Started.Add(time.Second) // the start time has whole seconds only
}

// authFiles reads pg_hba.conf, pg_ident.conf and what they include, for a server that has last read them at loaded or later.
func authFiles(h machine.Host, c *cluster.Cluster, loaded time.Time) map[string]cluster.AuthFile {
	files := h.Files(c.Instance)
	all := map[string]cluster.AuthFile{}
	hba, ident := c.AuthFilePaths()
	for _, main := range []string{hba, ident} {
		for _, path := range append(configfiles.AuthIncludes(files, main), main) {
			content, err := files.ReadFile(path)
			if info, statErr := files.Stat(path); err == nil && statErr == nil {
				all[path] = cluster.AuthFile{Content: content, Loaded: !info.ModTime().After(loaded)}
			}
		}
	}
	return all
}
