package sim

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
)

// programs are those that the host has. pghuge runs several at once, so only those that it runs alone change anything.
var programs = map[string]func(*Process, *Cluster, command.Spec) (command.Result, error){
	"postgres": (*Process).postgres,

	"pg_ctl":        (*Process).pgCtl,
	"pg_ctlcluster": (*Process).pgCtl,
}

// Run implements command.Runner.
func (p *Process) Run(ctx context.Context, spec command.Spec) (command.Result, error) {
	p.live()
	if spec.Companion != nil {
		return command.Result{}, p.companion(ctx, spec)
	}
	name := filepath.Base(spec.Args[0])
	if name == "update-grub" {
		p.host.updateGrub()
		return command.Result{}, nil
	}
	if name == "postgres" && slices.Contains(spec.Args, "--describe-config") {
		return command.Result{Stdout: describedSettings}, nil
	}
	program := programs[name]
	if program == nil {
		return command.Result{}, fmt.Errorf("cannot run %s: it is not installed", name)
	}
	words := slices.Concat(spec.Args, spec.Env)
	for _, c := range p.host.Clusters {
		names := []string{"config_file=" + c.configFile, "PGDATA=" + c.DataDir}
		if name == "pg_ctlcluster" {
			names = []string{c.debian}
		}
		if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(words, name) }) {
			return program(p, c, spec)
		}
	}
	panic(fmt.Sprintf("the simulator knows no cluster for %q", spec.Args))
}

// postgres answers -C, the sizing run, and the trial start on a directory without data.
func (p *Process) postgres(c *Cluster, spec command.Spec) (command.Result, error) {
	settings := c.nextWith(spec.Args)
	fails := func(defect Defect) (command.Result, error) {
		return command.Result{Stderr: "FATAL:  " + fatalMessages[defect] + "\n"}, errExit
	}
	switch {
	case spec.Args[1] == "-C" && spec.Args[2] == "port":
		return command.Result{Stdout: fmt.Sprintln(c.port)}, nil
	case spec.Args[1] == "-C":
		return command.Result{Stdout: settings.show(spec.Args[2]) + "\n"}, nil
	case settings.library == "missing":
		return fails(MissingLibrary)
	case settings.ssl:
		return fails(NoCertificate)
	case slices.Contains(spec.Args, "log_min_messages=debug3"):
		return command.Result{Stderr: fmt.Sprintf("DEBUG:  invoking IpcMemoryCreate(size=%d)\n", settings.segment()<<20) +
			"FATAL:  huge pages not supported with the current \"shared_memory_type\" setting\n"}, errExit
	case !slices.Contains(spec.Args, "hba_file="+c.hbaFile()) || p.host.read(c.hbaFile()) != soundHBA:
		return fails(BadHBA)
	}
	return command.Result{Stderr: "LOG:  startup process (PID 9) exited with exit code 1\n"}, errExit
}

// pgCtl is pg_ctlcluster too.
func (p *Process) pgCtl(c *Cluster, spec command.Spec) (command.Result, error) {
	if slices.Contains(spec.Args, "stop") {
		return command.Result{}, p.change(Control, "pg_ctl stop "+c.Name, func() error {
			if c.Server == nil {
				return errExit
			}
			c.stop()
			return nil
		})
	}
	return command.Result{}, p.change(Control, "pg_ctl start "+c.Name, func() error {
		var options []string
		for _, quoted := range optionValues(spec.Args, "-o") {
			options = strings.Split(strings.Trim(quoted, "'"), "' '")
		}
		// Place is not called: it would write to the real /proc.
		if p.host.Spec.Systemd && spec.Place != nil {
			return c.start(1, "/system.slice/pghuge-postgres.scope", options...)
		}
		return c.start(1, loginCgroup, options...)
	})
}
