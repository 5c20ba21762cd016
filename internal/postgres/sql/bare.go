package sql

import (
	"cmp"
	"context"
	"maps"

	"github.com/jackc/pgx/v5/pgconn"
)

// ConnectBare opens a session without the neutral settings, to read the values that those would hide.
// Its statements must name the schema of everything, and use no operator.
func (l Login) ConnectBare(ctx context.Context, database string, settings map[string]string) (*pgconn.PgConn, error) {
	config, err := l.config(cmp.Or(database, l.Database, DefaultDatabase))
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = loginTimeout
	config.RuntimeParams = map[string]string{"application_name": "pghuge"}
	maps.Copy(config.RuntimeParams, settings)
	return pgconn.ConnectConfig(ctx, config)
}
