// Package systemd reads unit files and drives units over D-Bus.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	"github.com/coreos/go-systemd/v22/util"
	godbus "github.com/godbus/dbus/v5"
)

// Verb is a kind of job.
type Verb string

// The jobs that a unit can be given.
const (
	Start   Verb = "start"
	Stop    Verb = "stop"
	Restart Verb = "restart"
)

// State is a unit as the running manager sees it.
type State struct {
	// Active is the ActiveState: active, activating, deactivating, inactive or failed.
	Active  string
	MainPID int
	// Busy is set while the unit has a job, queued or running.
	Busy        bool
	NeedsReload bool
	// After is the units that it waits for, and Dependents those that stop when it does.
	After, Dependents []string
}

// Manager is the service manager.
type Manager interface {
	State(ctx context.Context, unit string) (State, error)
	// Queue enqueues a job. Its outcome shows in the unit's State; ending ctx does not cancel it.
	Queue(ctx context.Context, verb Verb, unit string) error
	// Reload makes the manager read unit files again.
	Reload(ctx context.Context) error
	// Adopt moves a process into a new scope of its own.
	Adopt(ctx context.Context, scope string, pid int) error
}

// Connect returns the host's manager, or nil where systemd did not boot it.
func Connect() Manager {
	if !util.IsRunningSystemd() {
		return nil
	}
	return &bus{}
}

// callTimeout bounds one call; a reload of a loaded host can take many seconds.
const callTimeout = 90 * time.Second

type bus struct {
	mutex sync.Mutex
	conn  *dbus.Conn
}

// call connects on first use, and again after systemd has re-executed itself.
func (b *bus) call(ctx context.Context, f func(context.Context, *dbus.Conn) error) (err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.conn == nil || !b.conn.Connected() {
		// The private socket works before dbus-daemon is up, but only for root.
		dial := dbus.NewSystemdConnectionContext
		if os.Geteuid() != 0 {
			dial = dbus.NewSystemConnectionContext
		}
		// Ending the dial's context would close the connection, which an undo still needs.
		if b.conn, err = dial(context.WithoutCancel(ctx)); err != nil {
			return fmt.Errorf("cannot reach systemd: %w", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return f(ctx, b.conn)
}

func (b *bus) State(ctx context.Context, unit string) (state State, err error) {
	err = b.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		properties, err := conn.GetUnitPropertiesContext(ctx, unit)
		if err != nil {
			return fmt.Errorf("cannot read the state of %s: %w", unit, err)
		}
		list := func(name string) []string { names, _ := properties[name].([]string); return names }
		state.Active, _ = properties["ActiveState"].(string)
		state.NeedsReload, _ = properties["NeedDaemonReload"].(bool)
		state.After = list("After")
		state.Dependents = slices.Concat(list("RequiredBy"), list("BoundBy"), list("ConsistsOf"))
		if job, _ := properties["Job"].([]any); len(job) > 0 {
			state.Busy = job[0] != uint32(0)
		}
		if pid, err := conn.GetServicePropertyContext(ctx, unit, "MainPID"); err == nil {
			n, _ := pid.Value.Value().(uint32)
			state.MainPID = int(n)
		}
		return nil
	})
	return state, err
}

func (b *bus) Queue(ctx context.Context, verb Verb, unit string) error {
	return b.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		job := conn.StopUnitContext
		if verb != Stop {
			// Restart=on-failure may have used up the start limit on a server that could not start.
			_ = conn.ResetFailedUnitContext(ctx, unit)
			job = map[Verb]func(context.Context, string, string, chan<- string) (int, error){
				Start: conn.StartUnitContext, Restart: conn.RestartUnitContext,
			}[verb]
		}
		if _, err := job(ctx, unit, "replace", nil); err != nil {
			return fmt.Errorf("cannot %s %s: %w", verb, unit, err)
		}
		return nil
	})
}

func (b *bus) Reload(ctx context.Context) error {
	return b.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		if err := conn.ReloadContext(ctx); err != nil {
			return fmt.Errorf("cannot reload systemd: %w", err)
		}
		return nil
	})
}

func (b *bus) Adopt(ctx context.Context, scope string, pid int) error {
	return b.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		done := make(chan string, 1)
		err := startScope(pid, func(properties []dbus.Property) error {
			_, err := conn.StartTransientUnitContext(ctx, scope, "fail", properties, done)
			return err
		})
		if err != nil {
			return fmt.Errorf("cannot create %s: %w", scope, err)
		}
		select {
		case result := <-done:
			if result != "done" {
				return fmt.Errorf("cannot create %s: its job ended as %q", scope, result)
			}
			return nil
		case <-ctx.Done():
			return fmt.Errorf("cannot create %s: %w", scope, ctx.Err())
		}
	})
}

// unknownProperty is systemd's error for a property that a type of unit does not have.
const unknownProperty = "org.freedesktop.DBus.Error.PropertyReadOnly"

// startScope calls start with the properties of a scope around pid.
func startScope(pid int, start func([]dbus.Property) error) error {
	properties := []dbus.Property{
		dbus.PropDescription("Started by pghuge"),
		dbus.PropPids(uint32(pid)),
		{Name: "CollectMode", Value: godbus.MakeVariant("inactive-or-failed")},
		// At shutdown SIGINT is PostgreSQL's fast stop; the default SIGTERM waits for clients.
		{Name: "KillSignal", Value: godbus.MakeVariant(int32(2))},
		{Name: "TasksMax", Value: godbus.MakeVariant(^uint64(0))},
	}
	// By default systemd stops a whole scope when the OOM killer ends one backend, which PostgreSQL would recover from.
	oomPolicy := dbus.Property{Name: "OOMPolicy", Value: godbus.MakeVariant("continue")}
	err := start(append(properties, oomPolicy))

	// Scopes have the property since systemd 253.
	var refusal godbus.Error
	if errors.As(err, &refusal) && refusal.Name == unknownProperty {
		return start(properties)
	}
	return err
}

// TooEarly reports whether a job for unit could not finish while we wait for it:
// the boot has not reached basic.target, or the unit waits for caller, the service that runs us.
func TooEarly(ctx context.Context, m Manager, unit State, caller string) bool {
	if basic, err := m.State(ctx, "basic.target"); err == nil && basic.Active != "active" {
		return true
	}
	if caller == "" || !slices.Contains(unit.After, caller) {
		return false
	}
	state, err := m.State(ctx, caller)
	return err == nil && state.Busy
}
