package offer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/machine"
	"github.com/pghuge/pghuge/internal/postgres/censor"
	"github.com/pghuge/pghuge/internal/postgres/postmaster"
)

func logLine(messages string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)\b((?:LOG|WARNING|ERROR|FATAL): +(?:[0-9A-Z]{5}: )?(?:` + messages + `).*)$`)
}

var (
	listenLine = logLine(`could not (bind|translate|listen|create .*socket|set (group|permissions))`)
	senderLine = logLine(`.*for replication connection|requested WAL segment|number of requested standby|replication slot|` +
		`(password|\w+) authentication failed|.*logical decoding|could not (access file|load library)`)
	archiveLine = logLine(`archive command|archive_mode enabled|archive module|archiver process`)
)

// reasonLines matches, for each kind, the lines in which the server says why it is without one.
var reasonLines = map[cluster.ServiceKind]*regexp.Regexp{
	cluster.AddressService: listenLine, cluster.SocketService: listenLine,
	cluster.StandbyService: senderLine, cluster.SenderService: senderLine, cluster.SubscriberService: senderLine,
	cluster.ArchiverService: archiveLine, cluster.ArchivingService: archiveLine,
	cluster.TLSService:          logLine(`could not accept SSL`),
	cluster.SlotService:         logLine(`.*replication slot`),
	cluster.ReceiverService:     logLine(`.*(connect to the primary|start WAL streaming|receive data from WAL stream|timeline)`),
	cluster.SubscriptionService: logLine(`.*(connect to the publisher|start WAL streaming|receive data from WAL stream)|out of .*worker`),
	cluster.WorkerService:       logLine(`background worker|too many background workers`),
}

// explain adds to each loss what the server has last logged about its kind.
func explain(ctx context.Context, h machine.Host, c *cluster.Cluster, losses []cluster.Loss) {
	if !slices.ContainsFunc(losses, func(loss cluster.Loss) bool { return reasonLines[loss.Kind] != nil }) {
		return
	}
	log := logSinceStart(ctx, h, c)
	private := censor.For(ctx, h, c.Instance)
	for i, loss := range losses {
		pattern := reasonLines[loss.Kind]
		if pattern == nil {
			continue
		}
		if lines := lastLines(pattern, log); lines != "" {
			losses[i].Why += "; its log has " + private.Explain(command.Result{}, errors.New(lines)).Error()
		}
	}
}

// lastLines is the last two different matches. The server often logs a cause, and then its effect.
func lastLines(pattern *regexp.Regexp, log string) string {
	var lines []string
	for _, match := range pattern.FindAllStringSubmatch(log, -1) {
		lines = append(lines, strings.Join(strings.Fields(match[1]), " "))
	}
	lines = slices.Compact(lines)
	return strings.Join(lines[max(0, len(lines)-2):], "; ")
}

// logSinceStart is the end of the server's output and of its collector's file, or else of its unit's journal.
func logSinceStart(ctx context.Context, h machine.Host, c *cluster.Cluster) (log string) {
	files := h.Files(c.Instance)
	paths := []string{postmaster.LogFile(h, cluster.Postmaster{PID: c.Server.PID})}
	for line := range strings.Lines(files.Text(filepath.Join(c.DataDir, "current_logfiles"))) {
		if path, isText := strings.CutPrefix(strings.TrimSpace(line), "stderr "); isText {
			paths = append(paths, cluster.InDir(c.DataDir, path))
		}
	}
	for _, path := range paths {
		const most = 256 << 10
		file, err := files.Open(path)
		if err != nil {
			continue
		}
		end, _ := file.Seek(0, io.SeekEnd)
		tail, _ := io.ReadAll(io.NewSectionReader(file, max(0, end-most), most))
		_ = file.Close()
		log += afterLastStart(string(tail))
	}
	if log != "" || c.Unit == "" {
		return log
	}
	journal, _ := h.Run.Run(ctx, command.Spec{Args: []string{
		"journalctl", "--unit=" + c.Unit, fmt.Sprint("--since=@", c.Server.Started.Unix()), "--output=cat", "--lines=200", "--no-pager",
	}})
	return journal.Stdout
}

func afterLastStart(log string) string {
	return log[max(0, strings.LastIndex(log, "starting PostgreSQL"), strings.LastIndex(log, "database system is shut down")):]
}
