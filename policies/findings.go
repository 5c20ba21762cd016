package policies

import "slices"

// Severity is how much a finding matters.
type Severity string

// The severities. A blocker stops an apply.
const (
	Info    Severity = "info"
	Warning Severity = "warning"
	Blocker Severity = "blocker"
)

// ID names a kind of finding for programs. An id never changes, and docs/findings.md explains each.
type ID string

// Finding is something that the operator should know.
type Finding struct {
	ID       ID
	Severity Severity
	// Cluster is a name, or "" for the host.
	Cluster      string
	Message, Fix string
}

// Describes reports whether the finding is about how the host runs now, and not about a plan.
func (f Finding) Describes() bool {
	return f.Symptom() || slices.Contains([]ID{
		noCluster, clusterMissing, clusterUnusable, otherOwner, inContainer, sizingFailed, noHugePages,
		sysvMemory, settingOverridden, patroniMember, pagesStillHeld, rebootRequired,
	}, f.ID)
}

// Symptom reports whether the finding is one that a finished apply has cured.
func (f Finding) Symptom() bool {
	return f.ID == silentFallback || f.ID == idlePages || f.ID == degraded
}

// Unmeasured reports whether the finding says that a cluster's size is only an estimate.
func (f Finding) Unmeasured() bool { return f.ID == sizingFailed }

// About clusters and their settings.
const (
	noCluster         ID = "no-cluster"
	clusterMissing    ID = "cluster-missing"
	clusterUnusable   ID = "cluster-unusable"
	otherOwner        ID = "other-owner"
	inContainer       ID = "in-container"
	clusterIdle       ID = "cluster-idle"
	clusterReleased   ID = "cluster-released"
	silentFallback    ID = "silent-fallback"
	sizingFailed      ID = "sizing-failed"
	pageSizeUnusable  ID = "page-size-unusable"
	settingOverridden ID = "setting-overridden"
	settingUnmanaged  ID = "setting-unmanaged"
	settingKept       ID = "setting-kept"
	sysvMemory        ID = "sysv-memory"
	configReadOnly    ID = "config-read-only"
	configShared      ID = "config-shared"
)

// About memory.
const (
	noHugePages      ID = "no-huge-pages"
	poolReadOnly     ID = "pool-read-only"
	idlePages        ID = "idle-pages"
	idlePagesUsed    ID = "idle-pages-used"
	pagesStillHeld   ID = "pages-still-held"
	memoryShare      ID = "memory-share"
	memoryFloor      ID = "memory-floor"
	memoryOverlap    ID = "memory-overlap"
	strictOvercommit ID = "strict-overcommit"
	cgroupLimit      ID = "cgroup-limit"
	numaBinding      ID = "numa-binding"
	poolShort        ID = "pool-short"
	degraded         ID = "degraded"
)

// About restarts.
const (
	startWouldFail  ID = "start-would-fail"
	pendingSettings ID = "pending-settings"
	backupRunning   ID = "backup-running"
	standby         ID = "standby"
	startedByHand   ID = "started-by-hand"
	serverBusy      ID = "server-busy"
	restartOwed     ID = "restart-owed"
	leftStopped     ID = "left-stopped"
)

// About booting.
const (
	notPersisted   ID = "not-persisted"
	sysctlConflict ID = "sysctl-conflict"
	fileUnusable   ID = "file-unusable"
	bootLoader     ID = "boot-loader"
	cmdlineRisk    ID = "cmdline-risk"
	rebootRequired ID = "reboot-required"
	rebootPossible ID = "reboot-possible"
	noGuard        ID = "no-guard"
	noStartHook    ID = "no-start-hook"
	initramfsCopy  ID = "initramfs-copy"
	guardOverride  ID = "guard-override"
)

// About watching a host.
const (
	recoveryWouldFail ID = "recovery-would-fail"
	bootWouldFail     ID = "boot-would-fail"
	wouldFallBack     ID = "would-fall-back"
	hookRefits        ID = "hook-refits"
	turnedOff         ID = "huge-pages-off"
)

// About Patroni.
const (
	patroniMember      ID = "patroni-member"
	patroniUnreachable ID = "patroni-unreachable"
	patroniPaused      ID = "patroni-paused"
	patroniNoLeader    ID = "patroni-no-leader"
	patroniNoCandidate ID = "patroni-no-candidate"
)
