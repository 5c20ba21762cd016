package host

import (
	"testing"

	"github.com/pghuge/pghuge/test/rig"
)

func TestAnApplyAndARollbackLoseNothingOnAProductionServer(t *testing.T) {
	t.Run("stock", func(t *testing.T) { wantNothingLost(t, rig.Site{Major: 18}) })
	t.Run("hardened", func(t *testing.T) { wantNothingLost(t, rig.Site{Major: 19, Hardened: true}) })
}

func wantNothingLost(t *testing.T, site rig.Site) {
	rig.Real(t)
	// The timeout keeps the archiver at work, however few orders a slow machine writes.
	site.Settings = []string{"archive_timeout = 2s"}
	p := rig.StartProduction(t, site)
	speedUp := p.Archive.SlowDown()

	for _, command := range []string{"apply", "rollback"} {
		report := rig.Pghuge(t, command, "--yes").Want(0, "applied")
		wantNoSecret(t, report)
		rig.Equal(t, "the restarts of the "+command, len(report.Restarts), len(p.Clusters()))
		for _, c := range p.Clusters() {
			c.WantHuge(command == "apply")
		}
		p.WantStatisticsKept()
		p.WantCleanShutdowns()
		wantNothingHeld(t, p.PgBouncer)
		p.Writers.AwaitCommits()
	}

	speedUp()
	rig.Must(t, p.WantNothingLost().FirstError)
	rig.Equal(t, "the pool", rig.Pool(t), 0)
}
