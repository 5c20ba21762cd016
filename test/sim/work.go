package sim

import (
	"encoding/hex"
	"time"
)

// Work is what a server can be in the middle of. The zero value is ordinary traffic.
type Work string

// The kinds.
const (
	BaseBackup   Work = "a base backup"
	IndexBuild   Work = "an index build"
	Dump         Work = "a dump"
	LongWrite    Work = "a long write transaction"
	SilentClient Work = "a silent logical client"
	PausedReplay Work = "paused replay"
)

// briefWork is how long the work of a BriefWork fault lasts.
const briefWork = 500 * time.Millisecond

// signs has how each kind shows: as a row of pghuge's queries, and as the title of a process.
var signs = map[Work]struct{ session, sender, title string }{
	BaseBackup: {
		sender: "sender,90,backup,,60,f,0,,,", title: `walsender alice [local] sending backup "pg_basebackup base backup"`,
	},
	IndexBuild: {
		session: sessionRow("psql", "active", "create index concurrently on t (a)"),
		title:   "alice shop [local] CREATE INDEX",
	},
	Dump:         {session: sessionRow("pg_dump", "active", "COPY public.t (a) TO stdout;")},
	LongWrite:    {session: sessionRow("shop", "idle in transaction", "update t set a = 1")},
	SilentClient: {sender: "sender,90,streaming,shop,600,t,60,60,,"},
}

// sessionRow is a session that has written, and whose statement began a minute ago.
func sessionRow(application, state, statement string) string {
	return "session,90,shop,client backend," + application + "," + state + ",t,f,60,60,60," +
		hex.EncodeToString([]byte(statement)) + ",t,t,,f,3/7,write"
}

// Works lists the kinds that the cluster can be at, and that can be seen from outside.
func (c *Cluster) Works() []Work {
	switch {
	case c.Spec.NoLogin && c.primary != nil:
		return []Work{BaseBackup}
	case c.Spec.NoLogin:
		return []Work{BaseBackup, IndexBuild}
	case c.primary != nil:
		return []Work{BaseBackup, Dump, PausedReplay}
	}
	return []Work{BaseBackup, IndexBuild, Dump, LongWrite, SilentClient}
}

// Work is what its server is in the middle of.
func (c *Cluster) Work() Work {
	if !c.Up() {
		return ""
	}
	return c.Server.work
}

// SetWork ends the work of a server that is up, and begins the given one. That lasts until the server stops.
func (c *Cluster) SetWork(work Work) {
	if c.Up() {
		c.Server.work = work
		c.Server.workEnds = time.Time{}
		c.showChildren()
	}
}

func (c *Cluster) endBriefWork() {
	if c.Up() && !c.Server.workEnds.IsZero() && time.Now().After(c.Server.workEnds) {
		c.SetWork("")
	}
}
