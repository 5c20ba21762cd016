package sql

import (
	"context"
	"errors"
	"io/fs"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/redact"
)

// DeniedError is a login or a statement that the server's set-up does not allow, so that waiting would not help.
// Any other failure may pass.
type DeniedError string

func (e DeniedError) Error() string { return string(e) }

// IsDenied reports whether err is a DeniedError.
func IsDenied(err error) bool { return errors.As(err, new(DeniedError)) }

// The SQLSTATE codes of denials, by their names in the manual's appendix.
const (
	// invalidAuthorization is from pg_hba.conf, or for a role that does not exist or may not log in.
	invalidAuthorization = "28000"
	invalidPassword      = "28P01"
	// invalidCatalogName is a database that does not exist.
	invalidCatalogName    = "3D000"
	insufficientPrivilege = "42501"
	// notInPrerequisiteState is, at a login, a database that allows no connections.
	notInPrerequisiteState = "55000"
)

func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func deniesLogin(err error) bool {
	switch sqlState(err) {
	case invalidAuthorization, invalidPassword, invalidCatalogName, insufficientPrivilege, notInPrerequisiteState:
		return true
	}
	socketUnusable := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
	return socketUnusable || errors.Is(err, errNoPassword)
}

func deniesStatement(err error) bool { return sqlState(err) == insufficientPrivilege }

// classify turns an error of the library into one that may be printed.
func classify(ctx context.Context, err error, denies func(error) bool) error {
	switch {
	case err == nil:
		return nil
	case denies(err):
		return DeniedError(redact.Line(err.Error()))
	case ctx.Err() != nil && sqlState(err) == "":
		return context.Cause(ctx)
	}
	return errors.New(redact.Line(err.Error()))
}
