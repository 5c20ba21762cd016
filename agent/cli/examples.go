package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// examples are for each command's --help and man page.
var examples = map[string]string{
	"pghuge": `
# Look, plan, and move every cluster
sudo pghuge status
sudo pghuge plan
sudo pghuge apply`,
	"status": `
# Is any cluster on small pages, and does that matter?
sudo pghuge status
# At a busy time: also count page faults and time in spinlocks
sudo pghuge status --sample 10s`,
	"check": `
# One line for Nagios or Icinga; the exit code is the state
sudo pghuge check
# Every finding, with its fix
sudo pghuge check --json
# For node_exporter's textfile collector
sudo pghuge check --format prometheus --out /var/lib/prometheus/node-exporter/pghuge.prom`,
	"size": `
# Pages and page tables for a planned server
pghuge size --shared-buffers 120GB --connections 1024
# With another setting that takes shared memory
pghuge size --shared-buffers 32GB --set max_locks_per_transaction=4096`,
	"plan": `
# What would an apply do?
sudo pghuge plan
# Save a plan for review, and show it again
sudo pghuge plan --cluster 17/main --out main.plan
sudo pghuge plan main.plan`,
	"apply": `
# Show the plan, ask, and restart
sudo pghuge apply
# Keep a ticket in the record
sudo pghuge apply --reason "CHG-1042: before the kernel upgrade"
# Do everything but the restart, without asking
sudo pghuge apply --yes --no-restart
# Prepare now, and restart on Sunday night
sudo pghuge apply --window "Sun 02:00-04:00"
# Run a plan that was reviewed, unless the host has changed since
sudo pghuge apply --yes main.plan`,
	"restart": `
# Which servers need a restart, and why? Then restart them
sudo pghuge restart --dry-run
sudo pghuge restart
# On one night, and not before
sudo pghuge restart --window "2036-03-16 02:00-04:00"
# Although nothing is pending
sudo pghuge restart --force --cluster 17/main`,
	"rescue": `
# The server's log says "could not map anonymous shared memory"
sudo pghuge rescue`,
	"cancel": `
# Drop every scheduled restart, or that of one cluster
sudo pghuge cancel
sudo pghuge cancel --cluster 17/main`,
	"rollback": `
# See what it would take back, then do it
sudo pghuge rollback --dry-run
sudo pghuge rollback
# Take back every apply, for one cluster
sudo pghuge rollback --all --cluster 17/main`,
	"history": `
# What has pghuge done on this host?
sudo pghuge history
# Who ran run 3, why, and what did clients see?
sudo pghuge history 3`,
	"bench": `
# Small pages against huge pages on this host
sudo pghuge bench
# Save a baseline before a kernel upgrade, and compare afterwards
sudo pghuge bench --save before.json
sudo pghuge bench --compare before.json`,
	"boot": `
# Fit the pool to the settings on disk, and restart nothing
sudo pghuge boot
# What the start hook runs
sudo pghuge boot --unit postgresql@17-main.service`,
	"scheduled": `
# What pghuge-window.timer or cron runs; outside the window it does nothing
sudo pghuge scheduled`,
	"guard": `
# What pghuge-guard.service runs, early in each boot
sudo pghuge guard`,
	"report": `
# On each host, save the output of status --json. Then, anywhere and without root:
pghuge report db1.json db2.json
# For a spreadsheet
pghuge report --format csv *.json >fleet.csv`,
	"explain": `
# The id is in brackets after each finding
pghuge explain restart-owed
# List every id
pghuge explain`,
}

func addExamples(root *cobra.Command) {
	for _, cmd := range append(root.Commands(), root) {
		if text, has := examples[cmd.Name()]; has {
			cmd.Example = strings.ReplaceAll(text, "\n", "\n  ")[1:]
		}
	}
}
