package pgbouncer

import (
	"strconv"
	"time"
)

// row is a line of a SHOW. Each kind has only some of the columns.
type row struct {
	// These are of SHOW DATABASES.
	name, host, port, forcedUser string
	paused                       bool
	connections, minPoolSize     int
	// pool is in SHOW POOLS and SHOW CLIENTS. Its database is the name of SHOW DATABASES.
	pool
	// mode is the pool_mode that is in force, in SHOW POOLS.
	mode string
	// These count a pool's clients, and its server connections. servers has all that have logged in.
	active, waiting, logins, inUse, servers int
	// wait is the age of a client's statement, running or not, or that of a pool's first waiting statement.
	wait time.Duration
	// These are of SHOW CLIENTS. A client that is linked has a server connection.
	application, address string
	linked, replicates   bool
	// These are of SHOW CONFIG.
	key, value string
}

// pool names one.
type pool struct{ database, user string }

// readRow goes by the names of the columns, since their order varies with the version.
func readRow(columns []string, values [][]byte) (r row) {
	for i := range min(len(columns), len(values)) {
		r.read(columns[i], string(values[i]))
	}
	return r
}

func (r *row) read(column, value string) {
	switch column {
	case "name":
		r.name = value
	case "host":
		r.host = value
	case "port":
		r.port = value
	case "force_user":
		r.forcedUser = value
	case "paused":
		r.paused = value != "0"
	case "current_connections":
		r.connections = number(value)
	case "min_pool_size":
		r.minPoolSize = number(value)
	case "database":
		r.database = value
	case "user":
		r.user = value
	case "pool_mode":
		r.mode = value
	case "cl_active":
		r.active = number(value)
	case "cl_waiting":
		r.waiting = number(value)
	case "sv_login":
		r.logins = number(value)
	case "sv_active":
		r.inUse = number(value)
		r.servers += r.inUse
	case "sv_idle", "sv_used", "sv_tested":
		r.servers += number(value)
	case "wait", "maxwait":
		r.wait += time.Duration(number(value)) * time.Second
	case "wait_us", "maxwait_us":
		r.wait += time.Duration(number(value)) * time.Microsecond
	case "application_name":
		r.application = value
	case "addr":
		r.address = value
	case "link":
		r.linked = value != ""
	case "replication":
		r.replicates = value != "none"
	case "key":
		r.key = value
	case "value":
		r.value = value
	}
}

// number is 0 for what is not one.
func number(value string) int {
	n, _ := strconv.Atoi(value)
	return n
}
