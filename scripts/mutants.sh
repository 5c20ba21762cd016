#!/usr/bin/env bash
# Shows that the model test can fail: breaks each of its rules once in the product, and expects the test to name that
# rule. The checkout stays as it is, since the compiler reads the broken file through an overlay.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
status=0

# mutant RULE FILE OLD NEW
mutant() {
	local rule=$1 file=$2 old=$3 new=$4 source verdict
	source=$(<"$file")
	if [[ $source != *"$old"* || ${source#*"$old"} == *"$old"* ]]; then
		echo "rule $rule: STALE, as $file does not have this exactly once: $old"
		status=1
		return
	fi
	printf '%s\n' "${source/"$old"/"$new"}" >"$scratch/mutant.go"
	printf '{"Replace": {"%s": "%s"}}\n' "$PWD/$file" "$scratch/mutant.go" >"$scratch/overlay.json"
	model -overlay "$scratch/overlay.json" || true
	if verdict=$(grep -m 1 -o "broke rule $rule .*" "$scratch/log"); then
		echo "rule $rule: caught: ${verdict#*): }"
	else
		echo "rule $rule: NOT CAUGHT by that rule, with this in $file: $new"
		head -n 20 "$scratch/log"
		status=1
	fi
}

# The model touches no real host, so it need not wait for the sandbox.
model() {
	PGHUGE_SANDBOX=1 go test -count 1 -vet off -failfast -short -run '^TestModel$' "$@" ./agent >"$scratch/log" 2>&1
}

if ! model; then
	cat "$scratch/log"
	echo 'The model test fails without any mutant.'
	exit 1
fi

# A setting is written before the pool has grown.
mutant 1 policies/stage_order.go $'\tif !stopFirst {\n\t\tresize(peak)' \
	$'\tif edit(g.clusters...); !stopFirst {\n\t\tresize(peak)'
# A shrink passes through an empty pool.
mutant 2 actions/pool.go 'env.Waiting("asking the kernel for pages")' \
	'if p.After < p.Before { _ = kernel.Resize(ctx, env.Root, p.Size, 0) }'
# A rollback forgets --no-restart.
mutant 3 agent/goal_rollback.go 'NoRestart = r.NoRestart' 'NoRestart = false'
# Nothing starts a server that a run left stopped.
mutant 4 policies/stage_restart.go 'return c.LeftStopped != nil &&' 'return false &&'
# A server that has its pages is restarted again.
mutant 5 policies/scope.go 'c.enters && c.OffItsPages()' \
	'c.enters && c.Server != nil && (c.OffItsPages() || c.Recorded && c.target)'
# A run reports the host as it was before.
mutant 6 agent/converge.go 'p.facts, result.Run != nil)' 'p.facts, false)'
# A rollback leaves the start hook's directory.
mutant 7 policies/steps_revert.go '.OwnDir = ownDir[path]' '.OwnDir = false'
# A server that a killed run left down has no watchdog.
mutant 4 internal/restart/watchdog.go '"/proc/self/exe", "watchdog",' '"/proc/self/exe", "history",'
# The last resort leaves out the values that the server was running with.
mutant 4 internal/restart/lastresort.go 's.control, s.step.Overrides)' 's.control, nil)'
# Work in progress is not waited for.
mutant 8 policies/gate/work.go 'return !work.IsWaitedFor()' 'return true'
# What breaks a start after the plan was made does not keep the server up.
mutant 9 policies/regate.go 'case !report.Passes():' 'case false:'
# Servers restart in the order in which they were found.
mutant 10 policies/stage_restart.go 'range standbysFirst(g.clusters)' 'range g.clusters'
# The next server stops before a standby streams again.
mutant 10 internal/postgres/offer/look.go 'sighting{absent, "it has no WAL receiver that streams"}' 'sighting{status: given}'
# check does not check the next start.
mutant 11 agent/show_status.go 'StartCheck: true' 'StartCheck: false'
# A restart passes over a server whose program was replaced.
mutant 12 policies/goal_restart.go 'c.renews = considered && hasOccasion' 'c.renews = considered && hasOccasion && !c.Has(ReplacedProgram)'

exit "$status"
