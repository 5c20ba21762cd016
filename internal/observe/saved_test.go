package observe

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pghuge/pghuge/policies/config"

	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/bootloader"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/internal/patroni"
	"github.com/pghuge/pghuge/internal/pgconf"
	"github.com/pghuge/pghuge/internal/safefile"
	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/internal/window"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/check"
)

func reloaded(t *testing.T, f policies.Facts) policies.Facts {
	t.Helper()
	back, err := Decode(Encode(f))
	if err != nil {
		t.Fatal(err)
	}
	return back
}

// fill sets every field below v that is to be saved, so that one that is added later is covered too.
func fill(v reflect.Value) {
	filled := func(t reflect.Type) reflect.Value {
		v := reflect.New(t).Elem()
		fill(v)
		return v
	}
	switch t := v.Type(); {
	case t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]():
		for i := range t.NumField() {
			isChain := t.Field(i).Type == reflect.PointerTo(t) // it would have no end
			if !isChain && t.Field(i).Tag.Get("json") != "-" {
				fill(v.Field(i))
			}
		}
	case !v.CanSet():
	case t.Kind() == reflect.Struct:
		v.Set(reflect.ValueOf(time.Unix(1e9, 1).UTC()))
	case t == reflect.TypeFor[error]():
		v.Set(reflect.ValueOf(errors.New("no caf\xe9")))
	case t.Kind() == reflect.Pointer:
		v.Set(filled(t.Elem()).Addr())
	case t.Kind() == reflect.Slice:
		v.Set(reflect.Append(v, filled(t.Elem())))
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(filled(t.Key()), filled(t.Elem()))
	case t == reflect.TypeFor[window.Window](): // only a valid one is ever stored
		v.SetString("Sun 02:00-04:00")
	case t.Kind() == reflect.String:
		v.SetString("caf\xe9")
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(7).Convert(t))
	}
}

func TestEveryExportedFactIsSaved(t *testing.T) {
	var full policies.Facts
	fill(reflect.ValueOf(&full).Elem())
	for _, f := range []policies.Facts{{}, full} {
		if back := reloaded(t, f); !reflect.DeepEqual(back, f) {
			t.Errorf("%s\ncame back as\n%s", Encode(f), Encode(back))
		}
	}
}

// grubAndPatroni is a GRUB host with a Patroni member in a Latin-1 directory, and a cluster with a broken file.
func grubAndPatroni(t *testing.T) policies.Facts {
	const twoMB, oneGB, dir = size.PageSize(2 * size.MB), size.PageSize(size.GB), "/caf\xe9"
	root := safefile.Root{Dir: t.TempDir()}
	for path, text := range map[string]string{
		"/proc/cmdline": "BOOT_IMAGE=/vmlinuz ro", "/usr/sbin/update-grub": "", "/etc/default/grub": "",
		"/boot/grub/grub.cfg": "### BEGIN /etc/grub.d/10_linux ###\nmenuentry 'Debian' {\n linux /vmlinuz ro\n}\n",
		"/a.yml":              "postgresql:\n  listen: localhost\n", dir + "/postgresql.conf": "",
	} {
		path = root.Path(path)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700))
		if err != nil {
			t.Fatal(err)
		}
	}
	config, err := patroni.Load(root, "/a.yml", map[string]string{"PATRONI_SCOPE": "lab", "PATRONI_NAME": "a"})
	if err != nil {
		t.Fatal(err)
	}
	member := &cluster.Cluster{
		Instance: cluster.Instance{Name: "a", DataDir: dir, Version: 17, Launcher: cluster.ByPatroni},
		Patroni:  &cluster.Member{Config: config, Runs: true, Status: patroni.Status{Leads: true, Leader: "a"}},
		Server:   &cluster.Server{PID: 1, Phase: "ready", Segment: cluster.Segment{Length: size.GB, PageSize: 4096}},
		Need:     cluster.Need{Bytes: 8 * size.GB},
	}
	member.Configure(pgconf.Load(root, dir+"/postgresql.conf", ""))
	broken := &cluster.Cluster{Instance: cluster.Instance{Name: "b", DataDir: "/b", Version: 17}}
	broken.Configure(pgconf.Load(root, "/b/postgresql.conf", ""))
	return policies.Facts{
		Kernel: kernel.Facts{
			DefaultSize: twoMB, Pools: []kernel.Pool{{Size: twoMB}, {Size: oneGB}},
			Memory: kernel.Memory{Total: 64 * size.GB, Available: 58 * size.GB},
		},
		Found: cluster.Found{
			Clusters: []*cluster.Cluster{broken, member}, Named: map[string]*cluster.Cluster{dir: member},
			Ignored: []cluster.Ignored{{What: "/c", Why: cluster.Unusable, Err: os.ErrPermission}},
		},
		Boot: bootloader.Read(t.Context(), root, nil, twoMB),
	}
}

func TestSavedFactsLeadToTheSameDecisions(t *testing.T) {
	f, options := grubAndPatroni(t), config.Options{Policy: config.Default()}
	options.Policy.PageSize = size.PageSize(size.GB)
	same := func(name string, decide func(policies.Facts) any) {
		got, want := stored.File(decide(reloaded(t, f))), stored.File(decide(f))
		if string(got) != string(want) {
			t.Errorf("%s gives\n%s\nwhere it gave\n%s", name, got, want)
		}
	}
	same("Decide", func(f policies.Facts) any { return policies.Decide(f, policies.Request{Options: options}) })

	d := policies.Decide(f, policies.Request{Options: options})
	back, kinds := policies.Reversal{Options: options, Before: f.Snapshot()}, ""
	for _, step := range d.Steps {
		back.Steps, kinds = append(back.Steps, actions.Past{Step: step, Done: true}), kinds+fmt.Sprintf("%T ", step)
	}
	if !strings.Contains(kinds, "BootArgs") || !strings.Contains(kinds, "MemberSetting") {
		t.Fatalf("the steps are %s, with the findings %v", kinds, d.Findings)
	}
	f.State = d.State
	same("Undo", func(f policies.Facts) any { return policies.Undo(f, back) })
	same("Refit", func(f policies.Facts) any { return policies.Refit(f, "", policies.Whole) })
	same("Check", func(f policies.Facts) any { return check.Run(f, options) })
}

func TestOtherFilesAreNoSavedFacts(t *testing.T) {
	for content, want := range map[string]string{
		"": "cannot read", "{}": "no format number", `{"format": 1, "facts": 7}`: "cannot read",
		`{"facts": 7, "format": 2}`: "upgrade pghuge",
	} {
		if _, err := Decode([]byte(content)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}
