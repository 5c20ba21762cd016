package usage

import "testing"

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
