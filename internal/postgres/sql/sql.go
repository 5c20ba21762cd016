// Package sql is pghuge's one SQL client. It logs in to a running server with the rights of the cluster's owner.
package sql

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/command"
)

// DefaultDatabase is the one that a login uses unless it names another.
const DefaultDatabase = "postgres"

// Timeout bounds a question to a server. None of ours takes a lock that a user's work could hold.
const Timeout = 5 * time.Second

const (
	// loginTimeout is the shorter, so that a server which is slow to let us in is not taken for one that is slow to answer.
	loginTimeout = Timeout - 200*time.Millisecond
	// largestResult keeps a server, which its owner controls, from filling our memory.
	largestResult = 64 << 20
)

// Result is the outcome of one statement.
type Result struct {
	Rows Rows
	Err  error
}

// Rows has each value as text. Null is "".
type Rows [][]string

// Of picks the rows whose first column is kind, and leaves that column out.
func (r Rows) Of(kind string) (picked Rows) {
	for _, row := range r {
		if len(row) > 0 && row[0] == kind {
			picked = append(picked, row[1:])
		}
	}
	return picked
}

// StandIn answers in place of the server on a port, on a simulated host. Its error is that of the login.
type StandIn func(port int, statements []string) ([]Result, error)

// Query runs one statement.
func (l Login) Query(ctx context.Context, statement string) (Rows, error) {
	results, err := l.Run(ctx, Timeout, statement)
	if err != nil {
		return nil, err
	}
	return results[0].Rows, results[0].Err
}

// Run logs in once and runs the statements, each of which can fail alone. Its own error is that of the login.
// The timeout is for each statement, so that a slow host gets its answers. What it cuts short fails with
// command.ErrTimeout, and so do the statements after that.
func (l Login) Run(ctx context.Context, timeout time.Duration, statements ...string) ([]Result, error) {
	if l.Refusal != nil {
		return nil, l.Refusal
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("the server gave %w within %s", command.ErrTimeout, timeout)) })
	defer silence.Stop()
	var results []Result
	err := l.withSlot(func() (err error) {
		results, err = l.run(ctx, timeout, statements, func() { silence.Reset(timeout) })
		return err
	})
	if err != nil {
		return nil, classify(ctx, err, deniesLogin)
	}
	for i := range results {
		results[i].Err = classify(ctx, results[i].Err, deniesStatement)
	}
	return results, nil
}

func (l Login) run(ctx context.Context, timeout time.Duration, statements []string, answered func()) (results []Result, err error) {
	if l.StandIn != nil {
		return l.StandIn(l.Port, statements)
	}
	conn, err := l.connect(ctx, "", loginTimeout, l.neutralSettings(), map[string]string{
		// The server gives up a moment after we do, in case our cancel request does not reach it.
		"statement_timeout": fmt.Sprint((timeout + time.Second).Milliseconds()), "lock_timeout": "1s",
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	for _, statement := range statements {
		answered()
		rows, err := execute(ctx, conn, statement)
		results = append(results, Result{rows, err})
	}
	return results, nil
}

func execute(ctx context.Context, conn *pgconn.PgConn, statement string) (rows Rows, err error) {
	reader := conn.ExecParams(ctx, statement, nil, nil, nil, nil)
	const perValue = 16 // the size of a string's header
	used := 0
	for used <= largestResult && reader.NextRow() {
		var row []string
		for _, value := range reader.Values() {
			row = append(row, string(value))
			used += perValue + len(value)
		}
		rows = append(rows, row)
		used += perValue
	}
	if _, err := reader.Close(); err != nil {
		return nil, err
	}
	if used > largestResult {
		return nil, fmt.Errorf("the server's answer has over %d MB", largestResult>>20)
	}
	return rows, nil
}
