// Package fleet reads the `status --json` of many hosts into one table, worst first.
package fleet

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pghuge/pghuge/internal/finding"
	"github.com/pghuge/pghuge/internal/size"
)

// largestFile is twice what 10,000 hosts print together.
const largestFile = 64 * size.MB

// mostEntries bounds the memory that a file can take. It counts its hosts, clusters, pools and findings.
const mostEntries = 150_000

// The table repeats what it has of a host in the row of each cluster, so these bound its size.
const (
	mostClusters = 1000
	mostFindings = 5 * mostClusters
	longestName  = 1024 // PostgreSQL's limit for a path
)

var errTooMany = errors.New("it has more entries than the statuses of 10,000 hosts: check that it is the right file, or split it")

// status is what the table needs of one host's object. The first release wrote no hostname and no time.
type status struct {
	Format         int       `json:"format"`
	Hostname       string    `json:"hostname"`
	Time           time.Time `json:"time"`
	RebootRequired bool      `json:"reboot_required"`
	Error          *struct {
		Message string `json:"message"`
	} `json:"error"`
	Host *struct {
		Kernel     *string `json:"kernel"`
		Preemption *string `json:"preemption"`
	} `json:"host"`
	Clusters []Cluster `json:"clusters"`
	Pools    []pool    `json:"pools"`
	Findings []problem `json:"findings"`
}

type pool struct {
	Size  size.PageSize `json:"page_size_bytes"`
	Pages size.Pages    `json:"current_pages"`
}

type problem struct {
	ID       finding.ID       `json:"id"`
	Severity finding.Severity `json:"severity"`
	Cluster  string           `json:"cluster"`
}

// Cluster is what the table takes from a cluster of a status, under the same names. nil could not be read.
type Cluster struct {
	Name           string         `json:"name"`
	DataDir        string         `json:"data_dir"`
	Verdict        string         `json:"verdict"`
	Running        *bool          `json:"running"`
	OnHugePages    *bool          `json:"on_huge_pages"`
	PageSizeActual *size.PageSize `json:"page_size_actual_bytes"`
	PageSizeWanted *size.PageSize `json:"page_size_wanted_bytes"`
	PagesNeeded    *size.Pages    `json:"pages_needed"`
	SharedMemory   *size.Bytes    `json:"shared_memory_bytes"`
	Sizing         string         `json:"sizing"`
	RestartPending bool           `json:"restart_pending"`
	RestartDue     *time.Time     `json:"restart_due"`
}

// parse reads the objects that follow one another in a file. With an error, it returns those before it.
func parse(file io.Reader) (all []status, err error) {
	limited := &io.LimitedReader{R: file, N: int64(largestFile)}
	// To refuse a repeated name, the decoder would have to keep every name of an object.
	decoder := jsontext.NewDecoder(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)), jsontext.AllowDuplicateNames(true))
	counting := countEntries()
	for {
		var s status
		switch err := json.UnmarshalDecode(decoder, &s, counting); {
		case errors.Is(err, errTooMany):
			return nil, errTooMany
		case err != nil && limited.N == 0:
			return all, fmt.Errorf("it is larger than %s: check that it is the right file, or split it", largestFile.Exact())
		case errors.Is(err, io.EOF) && all == nil:
			return nil, errors.New("it is empty: collect it again")
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return all, describe(err)
		}
		if err := s.validate(); err != nil {
			return all, err
		}
		all = append(all, s)
	}
}

// countEntries has the decoder fail once it is to fill too many structs.
func countEntries() json.Options {
	entries := 0
	return json.WithUnmarshalers(json.UnmarshalFromFunc(func(_ *jsontext.Decoder, into any) error {
		switch into.(type) {
		case *status, *Cluster, *pool, *problem:
			entries++
		}
		if entries > mostEntries {
			return errTooMany
		}
		return errors.ErrUnsupported // so it is decoded as usual
	}))
}

const wayOut = "save the output of `pghuge status --json`, and nothing else"

// describe words the decoder's errors, whose own text speaks of Go's types.
func describe(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it is cut short: collect it again")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("it is not JSON at byte %d (%w): %s", syntax.ByteOffset+1, syntax.Err, wayOut)
	}
	switch value, ok := errors.AsType[*json.SemanticError](err); {
	case !ok:
		return err
	case value.JSONPointer != "":
		return fmt.Errorf("%s is not a value that pghuge writes: %s", value.JSONPointer, wayOut)
	case value.JSONKind == '[':
		return errors.New("it is a list: give the objects one after another, as `jq '.[]'` prints them")
	}
	return errors.New("it holds something that is not a JSON object: " + wayOut)
}

func (s status) validate() error {
	switch {
	case s.Format > 1:
		return fmt.Errorf("it has format %d, from a newer release: upgrade this pghuge", s.Format)
	case s.Format != 1:
		return errors.New("it is not pghuge's JSON: " + wayOut)
	case s.isOversized():
		return errors.New("it has more clusters or findings than a host can have, or a name that is too long: " + wayOut)
	case s.Error != nil:
		return nil
	case s.Host == nil:
		return errors.New("it is from another command: " + wayOut)
	case s.Clusters == nil || slices.ContainsFunc(s.Clusters, func(c Cluster) bool { return c.Name == "" || c.Verdict == "" }):
		return errors.New("it lacks the clusters, or the name or verdict of one: " + wayOut)
	}
	return nil
}

func (s status) isOversized() bool {
	names := []*string{&s.Hostname}
	if s.Host != nil {
		names = append(names, s.Host.Kernel, s.Host.Preemption)
	}
	for i := range s.Clusters {
		names = append(names, &s.Clusters[i].Name, &s.Clusters[i].Verdict)
	}
	tooLong := slices.ContainsFunc(names, func(name *string) bool { return name != nil && len(*name) > longestName })
	return tooLong || len(s.Clusters) > mostClusters || len(s.Findings) > mostFindings
}
