package sim

import (
	"fmt"
	"os"
	"time"
)

var settingsAnswers = []answer{
	{"select 'setting'", (*Cluster).settingsRows},
	{"select 'loaded'", func(*Cluster) []string { return []string{fmt.Sprint("loaded,", never.UnixMicro())} }},
	{"select 'use'", (*Cluster).useRows},
	{"select 'placeholder'", func(*Cluster) []string { return nil }},
}

// settingsRows is pg_settings, with the values in use.
func (c *Cluster) settingsRows() []string {
	rows := []string{"setting,config_file,string,postmaster,override,,,,,f", "loaded,1"}
	for _, s := range []struct{ name, kind, context, unit, fallback string }{
		{"shared_buffers", "integer", "postmaster", "8kB", "0"},
		{"shared_preload_libraries", "string", "postmaster", "", ""},
		{"ssl", "bool", "sighup", "", "off"},
	} {
		source := "configuration file"
		if c.Server.overrides(s.name) {
			source = "command line"
		}
		rows = append(rows, fmt.Sprintf("setting,%s,%s,%s,%s,%s,%s,%s,,f",
			s.name, s.kind, s.context, source, s.unit, c.Server.Settings.show(s.name), s.fallback))
	}
	return rows
}

// never comes after every edit.
var never = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

// hideEdits dates the start ahead of every edit, which only a login then shows. The files' own times are those of
// the real clock, which ticks too seldom to give the same order in each run.
func (c *Cluster) hideEdits() {
	check(os.Chtimes(c.host.dir+c.DataDir+"/postmaster.opts", never, never))
}

func (c *Cluster) useRows() []string {
	rows := []string{"use,0,0,0"}
	for range c.standbyRows() {
		rows = append(rows, "follower,walreceiver,true,")
	}
	return rows
}
