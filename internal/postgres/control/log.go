package control

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/postgres/censor"
	"github.com/pghuge/pghuge/internal/safefile"
)

// NewLog reads what a server has logged since a moment, and returns the lines that say why it gave up.
type NewLog func(context.Context) string

// WatchLog marks the moment from which the log is read. The log is a file, or else the journal of a unit, if one is given.
func (c Control) WatchLog(files safefile.Root, path, unit string) NewLog {
	var offset int64
	if info, err := files.Stat(path); err == nil {
		offset = info.Size()
	}
	since := fmt.Sprint("--since=@", time.Now().Unix())
	return func(ctx context.Context) string {
		const most = 64 << 10
		var log []byte
		if f, err := files.Open(path); err == nil {
			if end, err := f.Seek(0, io.SeekEnd); err == nil {
				log, _ = io.ReadAll(io.NewSectionReader(f, max(offset, end-most), most))
			}
			_ = f.Close()
		}
		private := censor.For(ctx, c.Host, c.Instance)
		if text := private.Complaint(string(log)); text != "" || unit == "" {
			return text
		}
		journal, _ := c.Run.Run(ctx, command.Spec{
			Args: []string{"journalctl", "--unit=" + unit, since, "--output=cat", "--lines=200", "--no-pager"},
		})
		return private.Complaint(journal.Stdout)
	}
}
