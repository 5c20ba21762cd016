package systemd

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/safefile"
)

const etc, run, lib = "/etc/systemd/system/", "/run/systemd/system/", "/usr/lib/systemd/system/"

// files maps paths to contents. A content of "-> target" makes a link.
type files map[string]string

func (f files) tree(t *testing.T) safefile.Root {
	t.Helper()
	root := safefile.Root{Dir: t.TempDir()}
	for path, content := range f {
		err := os.MkdirAll(filepath.Dir(root.Path(path)), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, root.Path(path)))
		} else {
			err = errors.Join(err, os.WriteFile(root.Path(path), []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func (f files) unit(t *testing.T, name string) (Unit, safefile.Root) {
	t.Helper()
	root := f.tree(t)
	u, err := ReadUnit(root, name)
	if err != nil {
		t.Error(err)
	}
	return u, root
}

func service(lines ...string) string { return "[Service]\n" + strings.Join(lines, "\n") + "\n" }

func TestUnitsGiveTheCommandOfTheNextStart(t *testing.T) {
	pgdg := "# Override this with a drop-in.\n[Unit]\nDescription=A database\n\n" + service(
		"Type=notify", "User=postgres", "# Where the data is", "Environment=PGDATA=/var/lib/pgsql/17/data/",
		"Environment=PG_OOM_ADJUST_VALUE=0",
		"ExecStartPre=/usr/pgsql-17/bin/postgresql-17-check-db-dir ${PGDATA}",
		"ExecStart=/usr/pgsql-17/bin/postgres -D ${PGDATA}",
	) + "[Install]\nWantedBy=multi-user.target\n"
	plain := func(lines ...string) files { return files{lib + "pg.service": service(lines...)} }
	for name, c := range map[string]struct {
		unit  string
		files files
		want  string
	}{
		"PGDG": {"postgresql-17.service", files{lib + "postgresql-17.service": pgdg},
			"/usr/pgsql-17/bin/postgres|-D|/var/lib/pgsql/17/data/"},
		"PGDG with its data moved": {"postgresql-17.service", files{
			lib + "postgresql-17.service":                 pgdg,
			etc + "postgresql-17.service.d/override.conf": service(`Environment="PGDATA=/srv/my data"`),
		}, "/usr/pgsql-17/bin/postgres|-D|/srv/my data"},
		"PGDG with a drop-in for every version": {"postgresql-17.service", files{
			lib + "postgresql-17.service":          pgdg,
			etc + "postgresql-.service.d/all.conf": service("Environment=PGDATA=/srv/%N"),
		}, "/usr/pgsql-17/bin/postgres|-D|/srv/postgresql-17"},
		"RHEL's template": {"postgresql@shop.service", files{
			lib + "postgresql@.service": service("User=postgres",
				"ExecStart=/usr/bin/postmaster -D ${PGDATA}"),
			etc + "postgresql@shop.service.d/30-x.conf": service("Environment=PGDATA=/srv/%i"),
		}, "/usr/bin/postmaster|-D|/srv/shop"},
		"Debian's template": {"postgresql@17-main.service", files{
			"/lib/systemd/system/postgresql@.service": service("Type=forking",
				"ExecStart=-/usr/bin/pg_ctlcluster --skip-systemctl-redirect %i start"),
		}, "/usr/bin/pg_ctlcluster|--skip-systemctl-redirect|17-main|start"},
		"specifiers": {"pg@17-main.service", files{lib + "pg@.service": service("ExecStart=/p %I %p %n 5%%i")},
			"/p|17/main|pg|pg@17-main.service|5%i"},
		"a copy in etc": {"pg.service", files{
			lib + "pg.service": service("Environment=A=1", "ExecStart=/old"),
			etc + "pg.service": service("ExecStart=/new $A"),
		}, "/new"},
		"resets": {"pg.service", files{
			lib + "pg.service":          service("Environment=A=1", "ExecStart=/old"),
			etc + "pg.service.d/a.conf": service("Environment=", "Environment=B=2", "ExecStart=", "ExecStart=/new $A $B"),
		}, "/new|2"},
		"which drop-ins count": {"pg@a.service", files{
			lib + "pg@.service":           service("ExecStart=/p $A $B $C $D $E"),
			lib + "pg@.service.d/2.conf":  service("Environment=A=later"),
			etc + "pg@a.service.d/1.conf": service("Environment=A=earlier B=instance"),
			etc + "pg@.service.d/1.conf":  service("Environment=B=template C=hidden"),
			run + "pg@.service.d/3.conf":  service("Environment=C=masked"),
			etc + "pg@.service.d/3.conf":  "-> /dev/null",
			etc + "pg@.service.d/4.conf~": service("Environment=D=backup"),
			etc + "pg@.service.d/.5.conf": service("Environment=D=dotfile"),
			etc + "service.d/2.conf":      service("Environment=A=generic"),
			etc + "service.d/6.conf":      service("Environment=E=all"),
		}, "/p|later|instance|all"},
		"variables": {"pg.service", plain(`Environment="O=-c 'a=b c'"`,
			"ExecStart=/p $O ${O} x${NONE}y $NONE $$O $${O}"), "/p|-c|a=b c|-c 'a=b c'|xy|$O|${O}"},
		"no variables after a :":    {"pg.service", plain("Environment=A=1", "ExecStart=:/p ${A}"), "/p|${A}"},
		"another argv[0] after a @": {"pg.service", plain("ExecStart=-@/p name -D /d"), "/p|-D|/d"},
		"continued lines": {"pg.service",
			plain(`ExecStart=/p \`, `  -a \`, `# -b \`, "; note", "  -c"), "/p|-a|-c"},
		"a comment's backslash": {"pg.service", plain(`# ExecStart=/old \`, "ExecStart=/p"), "/p"},
		"a stray line":          {"pg.service", plain("oops", "ExecStart=/p"), "/p"},
		"saved on Windows": {"pg.service",
			files{lib + "pg.service": "\ufeff[Service]\r\nExecStart = /p \\\r\n -a\r\n"}, "/p|-a"},
		"other sections": {"pg.service", plain("ExecStart=/p", "[X-Notes]", "ExecStart=/q"), "/p"},
	} {
		t.Run(name, func(t *testing.T) {
			u, root := c.files.unit(t, c.unit)
			if got := strings.Join(u.Command(environmentOf(u, root)), "|"); got != c.want {
				t.Errorf("got %.200s, want %.200s", got, c.want)
			}
		})
	}
}

func TestEnvironmentFilesBeatTheUnit(t *testing.T) {
	u, root := files{
		lib + "pg.service": service("EnvironmentFile=/etc/pg.env", "EnvironmentFile=-/absent",
			"EnvironmentFile=-/etc/pg.d/*.env", "Environment=A=unit B=unit stray"),
		"/etc/pg.env": "A=file\r\n#B=comment\n;B=comment\nstray\n  C = \"two  words\" \nD='$a \\b'\n" +
			"E=-c x='y  z'\nF=one \\\ntwo\nG=\"say \\\"a\\b\\\"\"\nH=\nI=\"two\nlines\"\n",
		"/etc/pg.d/a.env": "J=glob",
	}.unit(t, "pg.service")
	want := map[string]string{
		"A": "file", "B": "unit", "C": "two  words", "D": `$a \b`, "E": "-c x='y  z'", "F": "one two", "G": `say "a\b"`,
		"H": "", "I": "two\nlines", "J": "glob",
	}
	if got := environmentOf(u, root); !maps.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestGetNamesTheFileThatWins(t *testing.T) {
	u, _ := files{lib + "pg.service": service("User=a"),
		etc + "pg.service.d/x.conf": service("User=b")}.unit(t, "pg.service")
	if value, file := u.Get("User"); value != "b" || file != etc+"pg.service.d/x.conf" {
		t.Errorf("got %q from %q", value, file)
	}
}

func TestAbsentAndMaskedUnitsDoNotExist(t *testing.T) {
	root := files{lib + "a.service": service(), etc + "a.service": "-> /dev/null", lib + "b.service": service(),
		etc + "b.service": ""}.tree(t)
	for _, name := range []string{"a.service", "b.service", "c.service"} {
		if _, err := ReadUnit(root, name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestABrokenUnitIsNamedAndNotQuoted(t *testing.T) {
	const secret = "Environment=PGPASSWORD=hunter2"
	for want, content := range map[string]string{"is not a valid": "[Service] " + secret,
		"has a line over": service(secret + strings.Repeat("x", 5000))} {
		_, err := ReadUnit(files{lib + "pg.service": content}.tree(t), "pg.service")
		if err == nil || !strings.Contains(err.Error(), lib+"pg.service "+want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestServicesIncludeEnabledInstancesAndNoTemplate(t *testing.T) {
	root := files{
		lib + "postgresql.service": "", etc + "postgresql.service": "", lib + "postgresql@.service": "",
		lib + "cron.service": "",
		"/run/systemd/generator/postgresql.service.wants/postgresql@17-main.service": "-> " + lib + "postgresql@.service",
	}.tree(t)
	index := ReadIndex(root)
	got := index.Services("postgres*")
	if !slices.Equal(got, []string{"postgresql.service", "postgresql@17-main.service"}) || index.Enabled(got[0]) ||
		!index.Enabled(got[1]) {
		t.Errorf("got %q, or the wrong one is enabled", got)
	}
}

func TestCgroupFollowsTheSlice(t *testing.T) {
	for want, slice := range map[string]string{
		"/system.slice/pg.service":                             "",
		"/system.slice/system-pg.slice/pg@17-main.service":     "",
		`/system.slice/system-my\x2dpg.slice/my-pg@17.service`: "",
		"/db.slice/db-prod.slice/pg.service":                   "db-prod.slice",
		"/pg.service":                                          "-.slice",
	} {
		if got := (Unit{Name: path.Base(want), options: []option{{name: "Slice", value: slice}}}).Cgroup(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestQuoteMakesOneLiteralArgument(t *testing.T) {
	for text, want := range map[string]string{
		"--state-dir=/var/lib/x": "--state-dir=/var/lib/x", "a b": `"a b"`, ";": `";"`, `%i $A "\`: `"%%i $$A \"\\"`,
		"a\nExecStart=/b": "", "a\n": "", "\xff": "",
	} {
		if got, ok := Quote(text); ok != (want != "") || ok && got != want {
			t.Errorf("Quote(%q) = %s, %t; want %s", text, got, ok, want)
		}
	}
}

// FuzzUnit reads one text as a unit and as an environment file, and passes it through Quote and back.
func FuzzUnit(f *testing.F) {
	for _, seed := range []string{"", service(`Environment="A=b c"`, `ExecStart=-@/p $A \`, "${A} %i",
		"Slice=a-b.slice"), `%n ${A} $$ "'\`, "A='b'\nC=\"d\\\n\""} {
		f.Add(seed)
	}
	root := safefile.Root{Dir: f.TempDir()}
	f.Fuzz(func(t *testing.T, text string) {
		u := Unit{Name: "pg@a.service"}
		if u.parse("file", []byte(text)) == nil {
			u.options = slices.DeleteFunc(u.options, func(o option) bool { return o.name == "EnvironmentFile" })
			u.Command(environmentOf(u, root))
			if group := u.Cgroup(); !path.IsAbs(group) || path.Base(group) != u.Name {
				t.Errorf("the cgroup is %q", group)
			}
		}

		if err := os.WriteFile(root.Path("/env"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		for name := range environmentOf(Unit{options: []option{{name: "EnvironmentFile", value: "/env"}}}, root) {
			if name == "" || strings.ContainsAny(name, "=\n #") {
				t.Errorf("a variable is called %q", name)
			}
		}

		quoted, ok := Quote(text)
		if !ok || len(quoted) > 2000 {
			return
		}
		u = Unit{Name: "pg@a.service"}
		err := u.parse("file", []byte(service("ExecStart=/p "+quoted+" last")))
		if got := u.Command(map[string]string{"A": "expanded"}); err != nil ||
			!slices.Equal(got, []string{"/p", text, "last"}) {
			t.Errorf("%s reads back as %q, %v", quoted, got, err)
		}
	})
}

func environmentOf(u Unit, root safefile.Root) map[string]string {
	env, _ := u.Environment(root, nil)
	return env
}
