package cluster

import (
	"path/filepath"
	"slices"

	"github.com/pghuge/pghuge/internal/finding"
)

// ActivityReport is what a restart would do besides moving the server to other pages.
type ActivityReport struct {
	// NoLogin says why the login, or a question that a restart depends on, has failed.
	NoLogin error
	// Denied says that NoLogin comes from how the server is set up. Any other failure may pass, and leaves the work unknown.
	Denied bool
	Comparison
	AuthFiles map[string]AuthFile
	// Standbys names the standbys that stream from the server.
	Standbys []string
	// Busy is what the server is in the middle of, and Unchecked what could not be looked for.
	Busy      []Work
	Unchecked []string
	Sight     Sight
	// Sessions counts the clients that are connected, where there is no login to see what they do.
	Sessions int
	// Direct has the sessions that are not a local PgBouncer's. They are listed only for a plan.
	Direct []Client `json:",omitempty"`
	// SlowArchiver is an archiver that is late. It makes no restart busy, since each lets it finish its file first.
	SlowArchiver []Work
	Cache        Cache
}

// Comparison is what comparing a server's settings with those of its next start has found, besides the changes.
type Comparison struct {
	// SettingsDenied says that not all of the server's settings could be read.
	SettingsDenied bool `json:",omitempty"`
	// Pending names the changed settings that no reload would put into effect.
	Pending []string
	// Unlisted names the files edited since the start, where no SQL login can say what changed.
	Unlisted []string
	// Unloaded names the files edited since the server last read them, as far as that is known.
	Unloaded []string
	// Digest stands for the files' settings, and is "" unless the server is known to have read them as they are.
	Digest string `json:",omitempty"`
	// Running has the value that the server runs with, for the settings that the next start would change for all.
	Running map[string]string
	// Limits has the values of StandbyLimits, and NextLimits those of the next start.
	Limits     map[string]int64
	NextLimits map[string]int64 `json:",omitempty"`
	// Elsewhere describes the standbys of a primary whose limits cannot be seen from this host.
	Elsewhere []string `json:",omitempty"`
}

// ListsSettings reports whether the server itself has said which settings are pending.
func (report ActivityReport) ListsSettings() bool {
	return report.NoLogin == nil && !report.SettingsDenied
}

// InEffect reports whether the running server is known to have taken up a setting as its files have it.
// name may also be the path of an AuthFile.
func (c *Cluster) InEffect(name string) bool {
	if filepath.IsAbs(name) {
		file, listed := c.Activity.AuthFiles[name]
		return file.Loaded || !listed
	}
	line, set := c.Config.Lookup(name)
	changed := slices.ContainsFunc(c.Changes.Settings.Found, func(change Change) bool { return change.Name == name })
	loaded := len(c.Activity.Unloaded) == 0 || set && !slices.Contains(c.Activity.Unloaded, line.File)
	return c.Server != nil && !changed && loaded
}

// Work is something in progress that a restart would ruin, or that would stall the stop.
type Work struct {
	ID finding.ID
	// What is a clause for people, such as "a base backup is running (pid 812)". It quotes no user's SQL.
	What string
}

// IsWaitedFor is false for work that is only named, and for that whose age has yet to be found out.
func (w Work) IsWaitedFor() bool { return w.ID != finding.WorkCut && w.ID != finding.WorkUnknown }

// Client is who is at the other end of a session. Application is its application_name, which is a user's text.
type Client struct{ Application, Address string }

// UnixSocket is the Address of a client that has connected through one.
const UnixSocket = "[local]"

// Sight is how much of a server's work can be seen. More is greater.
type Sight int

// The degrees.
const (
	ProcessesOnly Sight = iota
	// SomeSessions is a login without pg_read_all_stats, or sessions with track_activities off.
	SomeSessions
	AllSessions
)

// AuthFile is pg_hba.conf, pg_ident.conf, or a file that one of them includes. A restart activates an edit of it.
type AuthFile struct {
	Content []byte
	// Loaded says that the running server is known to have read it as it is.
	Loaded bool
}

// UseAutoprewarm is the way to a warm cache that needs nothing of pghuge.
const UseAutoprewarm = "Add pg_prewarm to shared_preload_libraries, and the server re-warms itself."

// Cache is what it takes to re-warm a server's cache.
type Cache struct {
	// Superuser says that pghuge logs in as a superuser, and Contrib that pg_buffercache and pg_prewarm are on the host.
	Superuser, Contrib bool
	// Autoprewarm says that the running server saves its cache's list, and the next one reads it back.
	Autoprewarm bool
}
