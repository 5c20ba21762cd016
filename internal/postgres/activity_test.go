package postgres

import "testing"

func TestOnlyATitleWithAPeerIsAConnection(t *testing.T) {
	for title, want := range map[string]bool{
		"postgres: alice shop [local] idle":                    true,
		"postgres: 17/main: alice shop 10.0.0.5(51234) SELECT": true,
		"postgres: alice shop ::1(40000) idle in transaction":  true,
		"postgres: 17/main: checkpointer ":                     false,
		"postgres: parallel worker for PID 812":                false,
		"/usr/lib/postgresql/17/bin/postgres -D /srv/a(1)":     false,
	} {
		if peerInTitle.MatchString(title) != want {
			t.Errorf("%q: want %v", title, want)
		}
	}
}

const perfReport = `
           400  [.] s_lock              -      -
           150  [.] perform_spin_delay  -      -
           440  [.] s_lock_stuck_not    -      -
            10  [.] 0x0000000000012cfa  -      -
# a comment
`

func TestCountSamples(t *testing.T) {
	if spinning, all := countSamples(perfReport); spinning != 550 || all != 1000 {
		t.Errorf("got %d of %d, want 550 of 1000", spinning, all)
	}
}

func FuzzCountSamples(f *testing.F) {
	f.Add(perfReport)
	f.Fuzz(func(t *testing.T, report string) {
		if spinning, all := countSamples(report); spinning < 0 || spinning > all {
			t.Errorf("got %d of %d", spinning, all)
		}
	})
}
