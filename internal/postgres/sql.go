package postgres

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pghuge/pghuge/internal/command"
)

// SQL runs statements through the cluster's own psql, as its owner, without a password. It returns CSV.
func (h Host) SQL(
	ctx context.Context, i Instance, s *Server, timeout time.Duration, statements ...string,
) (string, error) {
	if !s.Ready() || s.Socket == "" {
		return "", errors.New("the server takes no connections")
	}
	args := []string{i.program("psql"), "-XAtqw", "--csv", "-v", "ON_ERROR_STOP=1"}
	for _, statement := range statements {
		args = append(args, "-c", statement)
	}
	env := []string{
		"PGHOST=" + s.Socket, "PGPORT=" + strconv.Itoa(s.Port), "PGDATABASE=postgres", "PGAPPNAME=pghuge",
		"PGCONNECT_TIMEOUT=3", "LC_ALL=C",
		// A database's owner can set its search_path, and so choose the functions that a superuser calls.
		"PGOPTIONS=-c search_path=pg_catalog -c jit=off -c default_transaction_isolation=read\\ committed" +
			fmt.Sprintf(" -c statement_timeout=%d -c lock_timeout=1s", (timeout+time.Second).Milliseconds()),
	}
	result, err := h.Run.Run(ctx, command.Spec{Args: args, User: &i.Owner, Env: env, Timeout: timeout})
	if errors.Is(err, command.ErrTimeout) {
		return "", err
	} else if err != nil {
		return "", errors.New(Redact(result.Explain(err).Error()))
	}
	return result.Stdout, nil
}

// rows is the result of several statements, by the first column of each row and without it.
type rows map[string][][]string

// query asks a running cluster's server, in one login.
func (h Host) query(ctx context.Context, c *Cluster, statements ...string) (rows, error) {
	output, err := h.SQL(ctx, c.Instance, c.Server, queryTimeout, statements...)
	if err != nil {
		return nil, err
	}
	reader, byKind := csv.NewReader(strings.NewReader(output)), rows{}
	reader.FieldsPerRecord = -1
	records, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("cannot read psql's answer: %w", err)
	}
	for _, record := range records {
		byKind[record[0]] = append(byKind[record[0]], record[1:])
	}
	return byKind, nil
}
