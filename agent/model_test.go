package agent_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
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
	base, reached, passed := sim.NewBase(t), map[string]int{}, 0
	// Only the first failure of each kind is shortened and shown, as that takes many plays.
	shown := map[string]bool{}
	for seed := first; seed < end; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := newScenario(seed)
			m := s.play(t, base, reached)
			if m.broken == nil {
				passed++
				return
			}
			if shown[m.broken.format] {
				t.Fatal(m.broken)
			}
			shown[m.broken.format] = true
			s, m = s.shorten(t, base, m)
			t.Errorf("%s\nseed %d (PGHUGE_MODEL_SEEDS=%[2]d-%[2]d), shortened to %d moves\nhost %s\npolicy %+v\n%s\n%s",
				m.broken, seed, len(s.moves), s.host, s.policy, strings.Join(m.log, "\n"), m.lastOutput)
		})
	}
	for _, what := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%6d %s", reached[what], what)
	}
	if passed < defaultSeeds {
		return
	}
	for _, what := range mustReach() {
		if reached[what] == 0 {
			t.Errorf("no history reached %q", what)
		}
	}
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
		"the watchdog starts a server",
		"restart of a leader", "on huge pages: " + string(sim.Runit),
	}
	for _, launcher := range slices.Concat(sim.Launchers(true), sim.Launchers(false)) {
		if launcher != sim.Runit {
			all = append(all, "apply restarts: "+string(launcher), "rollback restarts: "+string(launcher))
		}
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

func (s scenario) play(t *testing.T, base sim.Base, reached map[string]int) *model {
	m := &model{
		host: sim.New(base, s.host, agent.RunOn), reached: reached,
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
		again := shorter.play(t, base, map[string]int{})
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
