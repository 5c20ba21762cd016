package postgres

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/pghuge/pghuge/internal/command"
)

// SQL runs statements through the cluster's own psql, as its owner, without a password.
func (h Host) SQL(ctx context.Context, i Instance, s *Server, timeout time.Duration, statements ...string) (string, error) {
	if !s.Ready() || s.Socket == "" {
		return "", errors.New("the server takes no connections")
	}
	args := []string{i.program("psql"), "-XAtqw", "-v", "ON_ERROR_STOP=1"}
	for _, statement := range statements {
		args = append(args, "-c", statement)
	}
	env := []string{
		"PGHOST=" + s.Socket, "PGPORT=" + strconv.Itoa(s.Port), "PGDATABASE=postgres", "PGAPPNAME=pghuge", "PGCONNECT_TIMEOUT=3", "LC_ALL=C",
		// A database's owner can set its search_path, and so choose the functions that a superuser calls.
		"PGOPTIONS=-c search_path=pg_catalog -c statement_timeout=0 -c jit=off",
	}
	result, err := h.Run.Run(ctx, command.Spec{Args: args, User: &i.Owner, Env: env, Timeout: timeout})
	if err != nil {
		return "", errors.New(Redact(result.Explain(err).Error()))
	}
	return result.Stdout, nil
}
