package sessions

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pghuge/pghuge/internal/postgres/sql"
)

// views is for a server without update_process_title. It has the server itself end the sessions that it shows as idle.
type views struct {
	login    sql.Login
	inBackup func(pid int) bool
	conn     *pgconn.PgConn
}

// sweepQuery ends, of the sessions that have only just become idle, the latest alone. The server reads all states
// at once, and by the time of a second signal a busy client would have begun its next transaction.
const sweepQuery = `
select pid, state, case when state = 'idle' and pid = any ('{%s}') and (place = 1 or state_change < now() - interval '50 ms')
                        then pg_terminate_backend(pid) end
  from (select pid, state, state_change,
               row_number() over (order by state = 'idle' and pid = any ('{%[1]s}') desc nulls last, state_change desc) as place
          from pg_stat_get_activity(null) where pid = any ('{%s}')) listed`

func (v *views) sweep(ctx context.Context, sessions []*session, due func(*session) bool) (err error) {
	if len(sessions) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, sql.Timeout)
	defer cancel()
	if v.conn == nil {
		if v.conn, err = v.login.Connect(ctx, "", nil); err != nil {
			return err
		}
	}
	var all, toEnd []string
	for _, s := range sessions {
		if due(s) && v.inBackup(s.PID) {
			s.mayEnd = false
		}
		all = append(all, strconv.Itoa(s.PID))
		if due(s) {
			toEnd = append(toEnd, strconv.Itoa(s.PID))
		}
	}
	statement := fmt.Sprintf(sweepQuery, strings.Join(toEnd, ","), strings.Join(all, ","))
	result := v.conn.ExecParams(ctx, statement, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return result.Err
	}
	rows := map[string][][]byte{}
	for _, row := range result.Rows {
		rows[string(row[0])] = row
	}
	for _, s := range sessions {
		s.noteRow(rows[strconv.Itoa(s.PID)])
	}
	return nil
}

func (s *session) noteRow(row [][]byte) {
	if row == nil {
		s.state = left
		return
	}
	switch shown := string(row[1]); {
	case string(row[2]) == "t":
		s.state = ended
	case shown == "idle":
		s.state = idle
	case shown == "" || shown == "disabled": // nothing shows its state, so no wait would help
		s.mayEnd = false
		s.until = 0
	default:
		s.state = inTransaction
	}
}

func (v *views) close() {
	if v.conn != nil {
		_ = v.conn.Close(context.Background())
	}
}
