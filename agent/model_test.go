package agent_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pghuge/pghuge/agent"
	"github.com/pghuge/pghuge/test/sim"
)

const (
	defaultSeeds, raceSeeds = 100, 8
	movesPerHistory         = 12
)

// TestModel plays random histories on simulated hosts, and checks the same rules after every move, whatever the mode.
func TestModel(t *testing.T) {
	first, end := seedRange(t)
	base, all := sim.NewBase(t), &tally{reached: map[string]int{}, shown: map[string]bool{}}
	// With t.Parallel every seed would have begun before the first fails, and -failfast would save nothing.
	var running sync.WaitGroup
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	for seed := first; seed < end; seed++ {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { playSeed(t, base, seed, all) })
		})
	}
	running.Wait()
	reached := all.reached
	for _, what := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%6d %s", reached[what], what)
	}
	if all.passed < defaultSeeds {
		return
	}
	for _, what := range mustReach() {
		if reached[what] == 0 {
			t.Errorf("no history reached %q", what)
		}
	}
}

func playSeed(t *testing.T, base sim.Base, seed int, all *tally) {
	s := newScenario(seed)
	m := s.play(t, base)
	switch firstOfItsKind := all.add(m); {
	case m.broken == nil:
		return
	case !firstOfItsKind || testing.Short():
		t.Fatal(m.broken) // shortening takes many plays
	}
	s, m = s.shorten(t, base, m)
	t.Errorf("%s\nseed %d (PGHUGE_MODEL_SEEDS=%[2]d-%[2]d), shortened to %d moves\nhost %s\npolicy %+v\n%s\n%s",
		m.broken, seed, len(s.moves), s.host, s.policy, strings.Join(m.log, "\n"), m.lastOutput)
}

// tally is what the histories have come to.
type tally struct {
	mutex   sync.Mutex
	reached map[string]int
	passed  int
	shown   map[string]bool
}

func (t *tally) add(m *model) (newFailure bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for what, count := range m.reached {
		t.reached[what] += count
	}
	if m.broken == nil {
		t.passed++
		return false
	}
	newFailure, t.shown[m.broken.format] = !t.shown[m.broken.format], true
	return newFailure
}

// seedRange reads PGHUGE_MODEL_SEEDS, which is a count or FIRST-LAST.
func seedRange(t *testing.T) (first, end int) {
	value := os.Getenv("PGHUGE_MODEL_SEEDS")
	if value == "" {
		info, ok := debug.ReadBuildInfo()
		if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			return 0, raceSeeds
		}
		return 0, defaultSeeds
	}
	if _, err := fmt.Sscanf(value, "%d-%d", &first, &end); err == nil {
		return first, end + 1
	}
	end, err := strconv.Atoi(value)
	if err != nil {
		t.Fatalf("PGHUGE_MODEL_SEEDS is %q, and neither a count nor FIRST-LAST", value)
	}
	return 0, end
}

// mustReach is what keeps the test from going hollow: histories that are all refused would break no rule.
func mustReach() []string {
	all := []string{
		"apply: applied", "apply: unchanged", "apply: refused", "apply: undone", "apply: needs_attention",
		"rollback: applied", "rollback: unchanged", "rollback: needs_attention", "boot: applied",
		"apply --no-restart", "apply --at-boot", "apply --cluster",
		"rollback --all", "rollback --no-restart", "rollback --cluster",
		"restart pending", "reboot required", "short growth", "growth while a server is stopped",
		"the hook resizes", "the hook degrades", "the guard overrides", "a server left down is started",
		"the watchdog starts a server", "the last resort in apply", "the last resort in rollback",
		"a busy server is restarted, as asked", "a restart follows a wait", "owed for work seen without a login",
		"a standby restarts before its primary",
		"restart: applied", "restart: unchanged", "restart: refused", "rescue: applied", "cancel: applied",
		"a server is rescued", "a scheduled restart is cancelled", "a scheduled apply is cancelled", "a server has pages on demand",
		"restart of a leader", "on huge pages: " + string(sim.Runit),
	}
	for _, launcher := range slices.Concat(sim.Launchers(true), sim.Launchers(false)) {
		if launcher != sim.Runit {
			all = append(all, "apply restarts: "+string(launcher), "rollback restarts: "+string(launcher),
				"restart restarts: "+string(launcher))
		}
	}
	for _, work := range []sim.Work{
		sim.BaseBackup, sim.IndexBuild, sim.Dump, sim.LongWrite, sim.SilentClient, sim.PausedReplay,
	} {
		all = append(all, "owed for "+string(work))
	}
	for _, defect := range []sim.Defect{
		sim.MissingLibrary, sim.FailingLibrary, sim.NoCertificate, sim.BadHBA, sim.OpenDataDir,
	} {
		all = append(all, "refused for "+string(defect), "critical for "+string(defect))
	}
	for _, f := range faults {
		all = append(all, faultName(f.Fault))
	}
	for _, move := range moves {
		all = append(all, "move: "+move.name)
	}
	return all
}

// scenario is a host and a history. Each move has a seed of its own, and so stays the same without the others.
type scenario struct {
	host   sim.Spec
	policy policy
	moves  []uint64
	// oneByOne ends with plain rollbacks, and not with --all.
	oneByOne bool
}

func newScenario(seed int) scenario {
	d := newDice(uint64(seed))
	s := scenario{host: randomHost(d), oneByOne: d.chance(50)}
	s.policy = randomPolicy(d, len(s.host.Clusters))
	for range movesPerHistory {
		s.moves = append(s.moves, d.Uint64())
	}
	return s
}

// model is one history being played.
type model struct {
	host   *sim.Host
	policy policy
	// leftDown has the servers that pghuge stopped, and that nobody has started or given up since.
	leftDown map[*sim.Cluster]bool
	// unwatched has those of them whose watchdog was killed.
	unwatched map[*sim.Cluster]bool
	// viewed is the state in which status and check were last asked.
	viewed string

	reached    map[string]int
	log        []string
	lastOutput string
	broken     *violation
}

func (s scenario) play(t *testing.T, base sim.Base) *model {
	m := &model{
		host: sim.New(base, s.host, agent.RunOn), reached: map[string]int{},
		leftDown: map[*sim.Cluster]bool{}, unwatched: map[*sim.Cluster]bool{},
	}
	defer m.host.Close()
	m.host.Watch = m.watch
	m.setPolicy(s.policy)
	// The bubble's clock makes timeouts and the pauses between retries free.
	synctest.Test(t, func(*testing.T) {
		defer time.Sleep(time.Hour) // for the goroutines of crashed runs to end
		defer m.catch()
		m.note("        %s", m.host)
		for _, seed := range s.moves {
			m.move(newDice(seed))
			time.Sleep(time.Minute)
		}
		m.wantNothingLeft(s.oneByOne)
	})
	return m
}

// shorten leaves out every move that the broken rule does not need.
func (s scenario) shorten(t *testing.T, base sim.Base, m *model) (scenario, *model) {
	for i := len(s.moves) - 1; i >= 0; i-- {
		shorter := s
		shorter.moves = slices.Delete(slices.Clone(s.moves), i, i+1)
		again := shorter.play(t, base)
		if again.broken != nil && again.broken.format == m.broken.format {
			s, m = shorter, again
		}
	}
	return s, m
}

func (m *model) note(format string, args ...any) { m.log = append(m.log, fmt.Sprintf(format, args...)) }

func (m *model) reach(what string, did bool) {
	if did {
		m.reached[what]++
	}
}

type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 1))} }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
