package policies

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies/internal/testhost"
)

const noOverride = -1

// guardedPages is the count that the guard puts in place of the persisted one.
func guardedPages(t *testing.T, ram size.Bytes, pageSize size.PageSize, file string) size.Pages {
	t.Helper()
	content, finding := Guard(kernel.Facts{DefaultSize: pageSize, Memory: kernel.Memory{Total: ram}},
		actions.Content(file))
	if content == nil && finding == nil {
		return noOverride
	}
	lines := kernel.ParseAssignments(string(content), "")
	if len(lines) != 1 || lines[0].Pages < 0 || finding == nil || finding.ID != "guard-override" {
		t.Fatalf("the guard gives %q and %+v", content, finding)
	}
	return lines[0].Pages
}

func TestGuardOverridesOnlyAPoolThatNoLongerFits(t *testing.T) {
	for name, c := range map[string]struct {
		ram  size.Bytes
		file string
		want size.Pages
	}{
		"no file":                      {size.GB, "", noOverride},
		"no count":                     {size.GB, "#vm.nr_hugepages = 2048\n", noOverride},
		"just enough RAM":              {6 * size.GB, testhost.GuardedFile("6GB", 0, 2048), noOverride},
		"too little RAM":               {6*size.GB - 1, testhost.GuardedFile("6GB", 0, 2048), 0},
		"other users keep their pages": {3 * size.GB, testhost.GuardedFile("6GB", 100, 2048), 100},
		"unless those do not fit":      {3 * size.GB, testhost.GuardedFile("6GB", 1000, 2048), 0},
		"CRLF": {3 * size.GB, strings.ReplaceAll(testhost.GuardedFile("6GB", 100, 2048), "\n", "\r\n"),
			100},
		"a policy above the default":    {4500 * size.MB, testhost.GuardedFile("4400MB", 0, 2048), noOverride},
		"the count raised by hand":      {8 * size.GB, testhost.GuardedFile("6GB", 0, 4096), 0},
		"a later line wins":             {8 * size.GB, testhost.GuardedFile("6GB", 0, 2048) + "vm.nr_hugepages = 4096\n", 0},
		"no comment, 80% of RAM":        {5 * size.GB, "vm.nr_hugepages = 2048\n", noOverride},
		"no comment, more than that":    {5 * size.GB, "vm.nr_hugepages = 2049\n", 0},
		"a garbled comment":             {4500 * size.MB, testhost.GuardedFile("lots", 100, 2048), 0},
		"bytes typed in place of pages": {8 * size.GB, "vm.nr_hugepages = 68719476736\n", 0},
		"the largest numbers":           {8 * size.GB, testhost.GuardedFile("6GB", 1<<62, 1<<63-1), 0},
	} {
		if got := guardedPages(t, c.ram, 2<<20, c.file); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
	if got := guardedPages(t, size.GB, 0, testhost.GuardedFile("6GB", 0, 2048)); got != noOverride {
		t.Errorf("a kernel without huge pages gets %d", got)
	}
}

// FuzzGuard checks that no comment and no count lets a pool take all of RAM.
func FuzzGuard(f *testing.F) {
	f.Add(testhost.GuardedFile("6GB", 100, 2048), int64(2048), uint32(3072), uint8(5))
	f.Add("", int64(1)<<36, uint32(1), uint8(14))
	f.Fuzz(func(t *testing.T, text string, count int64, megabytes uint32, shift uint8) {
		ram, pageSize := size.Bytes(megabytes)*size.MB+size.MB, size.PageSize(64*size.KB)<<(shift%19)
		booted := guardedPages(t, ram, pageSize, fmt.Sprintf("%s\nvm.nr_hugepages = %d\n", text, count))
		if booted == noOverride {
			booted = size.Pages(count)
		}
		converted := strings.Contains(text, "the count is of")
		if int64(booted) > max(count, 0) && !converted || float64(booted)*float64(pageSize) > 0.951*float64(ram) {
			t.Errorf("%s of RAM boots with %d pages of %s", ram, booted, pageSize)
		}
	})
}

func TestGuardNeverAppliesACountToAnotherPageSize(t *testing.T) {
	const thirtyTwoMB = size.PageSize(32 * size.MB)
	of := func(pageSize string) string { return "# pghuge-guard: the count is of " + pageSize + " pages\n" }
	for name, c := range map[string]struct {
		ram      size.Bytes
		pageSize size.PageSize
		file     string
		want     size.Pages
	}{
		"the same size":            {8 * size.GB, twoMB, of("2MB") + testhost.GuardedFile("704MB", 0, 72), noOverride},
		"a larger default":         {8 * size.GB, thirtyTwoMB, of("2MB") + testhost.GuardedFile("704MB", 0, 72), 5},
		"a smaller default":        {8 * size.GB, twoMB, of("32MB") + testhost.GuardedFile("704MB", 0, 5), 80},
		"one page is too much":     {size.GB, oneGB, of("2MB") + testhost.GuardedFile("704MB", 0, 72), 0},
		"too little RAM for it":    {3 * size.GB, thirtyTwoMB, of("2MB") + testhost.GuardedFile("6GB", 100, 2048), 7},
		"the first release's file": {8 * size.GB, thirtyTwoMB, testhost.GuardedFile("704MB", 0, 5), noOverride},
	} {
		if got := guardedPages(t, c.ram, c.pageSize, c.file); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
