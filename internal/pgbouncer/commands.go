package pgbouncer

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

const (
	adminDatabase = "pgbouncer"
	adminUser     = "pgbouncer"

	// maxBatchBytes keeps clear of the two causes for which PgBouncer drops its console: a command that lies across
	// the end of its read buffer, pkt_buf, of 4096 bytes by default; and a reply that the socket has no room for,
	// which happens with about 280 unread ones.
	maxBatchBytes = 1024
	// queryBytes is what the protocol adds to a command.
	queryBytes = 6
	// maxArgumentBytes is the longest argument that the console takes, with its quotes.
	maxArgumentBytes = 63
)

var plainWord = regexp.MustCompile(`^[0-9A-Za-z_]+$`)

// argument is a database's name as the console takes it. It keeps the case of a word without quotes.
func argument(name string) string {
	quoted := `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	if len(quoted) > maxArgumentBytes && plainWord.MatchString(name) {
		return name
	}
	return quoted
}

// canBeNamed reports whether a command can be given for this database. An empty name would mean all databases.
func canBeNamed(name string) bool { return name != "" && len(argument(name)) <= maxArgumentBytes }

func splitByCanBeNamed(names []string) (can, cannot []string) {
	for _, name := range names {
		if canBeNamed(name) {
			can = append(can, name)
		} else {
			cannot = append(cannot, name)
		}
	}
	return can, cannot
}

func (r reply) noSuchDatabase() bool { return strings.HasPrefix(r.refusal, "no such database") }

// notPaused reports whether a reply to RESUME says that the database has no pause now.
func (r reply) notPaused() bool {
	return r.refusal == "" || r.noSuchDatabase() || strings.HasSuffix(r.refusal, " is not paused")
}

// pauseRefused reports whether a reply to PAUSE says that the database's clients go on.
// They do not while someone has paused the whole PgBouncer.
func (r reply) pauseRefused() bool {
	return r.refusal != "" && !r.noSuchDatabase() && !r.pausedWhole()
}

// pausedWhole reports whether a reply to PAUSE says that the whole PgBouncer is paused.
// Up to 1.25 that is "already suspended/paused", and then "already paused".
func (r reply) pausedWhole() bool { return strings.HasPrefix(r.refusal, "already ") }

// show runs SHOW, and tries again if the session fails.
func (c *console) show(ctx context.Context, what string) (rows []row, err error) {
	err = c.retry(ctx, func() error {
		rows, err = c.showOnce(ctx, what)
		return err
	})
	return rows, err
}

// showOnce sends SHOW by itself. PgBouncer writes a long answer in parts, and would put other replies between them.
func (c *console) showOnce(ctx context.Context, what string) ([]row, error) {
	replies, err := c.exchange(ctx, []string{"SHOW " + what}, func([]reply) bool { return true })
	if err != nil {
		return nil, err
	}
	if replies[0].refusal != "" {
		return nil, fmt.Errorf("it refuses SHOW %s: %s", what, replies[0].refusal)
	}
	return replies[0].rows, nil
}

// runEach runs a command for each database, and returns the replies in their order, as far as it came.
func (c *console) runEach(ctx context.Context, verb string, names []string) ([]reply, error) {
	return c.inBatches(ctx, verb, names, func(commands []string) ([]reply, error) {
		return c.exchange(ctx, commands, func(replies []reply) bool { return len(replies) == len(commands) })
	})
}

// pauseEach sends PAUSE for each database, and does not wait for their connections to be released.
// The reply to a PAUSE that has to wait comes late or never, so a short SHOW marks the end of a batch.
func (c *console) pauseEach(ctx context.Context, names []string) ([]reply, error) {
	return c.inBatches(ctx, "PAUSE", names, func(commands []string) ([]reply, error) {
		return c.sendPauses(ctx, commands)
	})
}

// pauseWhole sends PAUSE without a name, after which PgBouncer takes none with a name.
func (c *console) pauseWhole(ctx context.Context) error {
	return c.retry(ctx, func() error {
		_, err := c.sendPauses(ctx, []string{"PAUSE"})
		return err
	})
}

func (c *console) sendPauses(ctx context.Context, commands []string) ([]reply, error) {
	return c.exchange(ctx, append(commands, "SHOW VERSION"), func(replies []reply) bool {
		return replies[len(replies)-1].tag == "SHOW"
	})
}

// resumeWhole lifts a PAUSE without a name, if there is one.
func (c *console) resumeWhole(ctx context.Context) error {
	return c.retry(ctx, func() error {
		replies, err := c.exchange(ctx, []string{"RESUME"}, func([]reply) bool { return true })
		if err != nil {
			return err
		}
		if refusal := replies[0].refusal; refusal != "" && !strings.Contains(refusal, "not paused") {
			return fmt.Errorf("it refuses RESUME: %s", refusal)
		}
		return nil
	})
}

// inBatches sends a batch again if the session fails, so the command must be harmless to repeat.
func (c *console) inBatches(
	ctx context.Context, verb string, names []string, send func(commands []string) ([]reply, error),
) (replies []reply, err error) {
	for len(names) > 0 && err == nil {
		err = c.retry(ctx, func() error {
			commands := c.batch(verb, names)
			more, err := send(commands)
			if err != nil {
				c.batchBytes /= 2 // pkt_buf may be smaller than its default
				return err
			}
			replies = append(replies, more...)
			names = names[len(commands):]
			return nil
		})
	}
	return replies, err
}

// batch is the commands for as many of the first names as fit in one write, and at least for one.
func (c *console) batch(verb string, names []string) (commands []string) {
	size := 0
	for _, name := range names {
		command := verb + " " + argument(name)
		size += len(command) + queryBytes
		if size > c.batchBytes && len(commands) > 0 {
			break
		}
		commands = append(commands, command)
	}
	return commands
}
