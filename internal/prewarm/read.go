package prewarm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

var readBlocks = function{"pg_prewarm", "pg_prewarm", "(regclass, text, text, int8, int8) returns int8"}

const (
	// shift is how long a session lasts. While it does, it holds back vacuum, and DROP DATABASE waits, for 5 s at most.
	shift = 2 * time.Second
	// mostRetries bounds the batches that are kept for a second try, because their relation was locked.
	mostRetries      = 4096
	lockNotAvailable = "55P03"
)

// Progress counts blocks while they are read back.
type Progress struct{ Wanted, Read atomic.Int64 }

// reading is one re-warm.
type reading struct {
	Server
	names    map[uint32]string
	progress *Progress

	mutex  sync.Mutex
	locked []batch
	// failed has the first error of each database, and closed the databases in which no session could be opened.
	failed map[uint32]error
	closed map[uint32]bool
}

// Read has the server read the hottest blocks of the list that fit its cache. What is gone or locked is left out.
// If anything else was left out, the error says in which databases, and why in the first.
func (s Server) Read(ctx context.Context, list *List, progress *Progress) error {
	r := &reading{Server: s, progress: progress, failed: map[uint32]error{}, closed: map[uint32]bool{}}
	buffers, slots, err := r.survey(ctx)
	if err != nil {
		return err
	}
	// The server has read blocks of its own, and in a full cache the first that we read would be the first to go.
	if list.Blocks() > buffers {
		list.keepHottest(buffers - buffers/10)
	} else {
		list.keepHottest(buffers - buffers/100)
	}
	progress.Wanted.Store(list.Blocks())
	// The clients are coming back, and must not find their connection slots taken.
	connections := max(min(max(runtime.NumCPU()/2, 2), 8, slots-list.clients), 1)
	r.spread(ctx, connections, list.batches())
	again := r.locked
	r.locked = nil
	r.spread(ctx, connections, slices.Values(again))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return r.firstError()
}

func (r *reading) survey(ctx context.Context) (buffers int64, slots int, err error) {
	s, err := r.open(ctx, home)
	if err != nil {
		return 0, 0, err
	}
	defer s.close()
	rows, err := s.query(ctx, `
		select sum(setting::int8) filter (where name = 'shared_buffers'),
		       sum(setting::int8) filter (where name = 'max_connections')
		       - sum(setting::int8) filter (where name like '%reserved\_connections') from pg_settings`)
	if err != nil {
		return 0, 0, err
	}
	r.names, err = s.databases(ctx)
	return number(rows[0][0]), int(number(rows[0][1])), err
}

// firstError names a few of the databases that failed, with the error of the first.
func (r *reading) firstError() error {
	var names []string
	errs := map[string]error{}
	for database, err := range r.failed {
		name := r.names[database]
		names = append(names, name)
		errs[name] = err
	}
	if names == nil {
		return nil
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return fmt.Errorf("in %s: %w", strings.Join(names[:min(len(names), 5)], ", "), errs[names[0]])
}

func (r *reading) spread(ctx context.Context, connections int, batches iter.Seq[batch]) {
	queue := make(chan batch)
	var group sync.WaitGroup
	for range connections {
		group.Go(func() {
			var w worker
			for b := range queue {
				r.take(ctx, &w, b)
			}
			w.close()
		})
	}
	for b := range batches {
		if ctx.Err() != nil {
			break
		}
		queue <- b
	}
	close(queue)
	group.Wait()
}

// worker has one session at a time.
type worker struct {
	*session
	database, function string
}

func (r *reading) take(ctx context.Context, w *worker, b batch) {
	name, exists := r.names[b.database]
	r.mutex.Lock()
	closed := r.closed[b.database]
	r.mutex.Unlock()
	if !exists || closed {
		return
	}
	err := w.enter(ctx, r.Server, name)
	entered := err == nil
	if entered {
		var blocks int64
		blocks, err = w.read(ctx, b)
		r.progress.Read.Add(blocks)
	}
	if err == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == lockNotAvailable {
		r.locked = append(r.locked[:min(len(r.locked), mostRetries-1)], b)
	} else {
		r.failed[b.database] = cmp.Or(r.failed[b.database], err)
		r.closed[b.database] = r.closed[b.database] || !entered
	}
}

// canStayIn reports whether the worker's session is in the database, alive, and within its shift.
func (w *worker) canStayIn(database string) bool {
	if w.session == nil || w.database != database {
		return false
	}
	return time.Since(w.began) < shift && !w.conn.IsClosed()
}

// enter leaves the worker with a session in the database, or with none.
func (w *worker) enter(ctx context.Context, s Server, database string) (err error) {
	if w.canStayIn(database) {
		return nil
	}
	w.close()
	if w.session, err = s.open(ctx, database); err == nil {
		w.database = database
		w.function, err = w.provide(ctx, readBlocks)
	}
	if err == nil {
		_, err = w.query(ctx, "savepoint ready")
	}
	if err != nil {
		w.close()
		w.session = nil
	}
	return err
}

// read takes a lock for one run at a time. The relation may be gone, or shorter.
func (w *worker) read(ctx context.Context, b batch) (blocks int64, err error) {
	fork := [...]string{"main", "fsm", "vm"}[min(b.fork, 2)]
	pass := func(mode string) string {
		return fmt.Sprintf(`
			select sum(%s(relation, '%s'::text, '%s'::text, first, least(last, size - 1)))
			  from (select relation, pg_relation_size(relation, '%[3]s') / current_setting('block_size')::int8 size
			          from pg_filenode_relation('%d', '%d') relation offset 0) r,
			       unnest('%s'::int8[], '%s'::int8[]) runs (first, last)
			 where first < size;`, w.function, mode, fork, b.tablespace, b.relfilenode, array(b.first), array(b.last))
	}
	sql := pass("buffer")
	// The kernel reads ahead of long runs by itself. Short ones would each wait for the disk in turn.
	if b.blocks < 16*int64(len(b.first)) && len(b.first) > 1 {
		sql = pass("prefetch") + sql
	}
	rows, err := w.query(ctx, sql)
	if err != nil {
		_, _ = w.query(ctx, "rollback to ready")
		return 0, err
	}
	return number(rows[len(rows)-1][0]), nil
}

func array(numbers []uint32) string {
	return strings.NewReplacer("[", "{", " ", ",", "]", "}").Replace(fmt.Sprint(numbers))
}
