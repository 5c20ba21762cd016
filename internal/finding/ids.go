package finding

// About clusters and their settings.
const (
	NoCluster         ID = "no-cluster"
	ClusterMissing    ID = "cluster-missing"
	ClusterUnusable   ID = "cluster-unusable"
	OtherOwner        ID = "other-owner"
	ContainerFallback ID = "container-fallback"
	ContainerBusError ID = "container-bus-error"
	StillApplied      ID = "still-applied"
	InContainer       ID = "in-container"
	ClusterIdle       ID = "cluster-idle"
	ClusterUnseen     ID = "cluster-unseen"
	ClusterMoved      ID = "cluster-moved"
	ClusterReleased   ID = "cluster-released"
	ClusterDown       ID = "cluster-down"
	SilentFallback    ID = "silent-fallback"
	Untested          ID = "untested-version"
	SizingFailed      ID = "sizing-failed"
	PageSizeUnusable  ID = "page-size-unusable"
	SettingOverridden ID = "setting-overridden"
	SettingUnmanaged  ID = "setting-unmanaged"
	SettingKept       ID = "setting-kept"
	SysvMemory        ID = "sysv-memory"
	ConfigReadOnly    ID = "config-read-only"
	InBaseBackup      ID = "in-base-backup"
	ConfigShared      ID = "config-shared"
)

// About memory.
const (
	NoHugePages      ID = "no-huge-pages"
	PoolReadOnly     ID = "pool-read-only"
	IdlePages        ID = "idle-pages"
	IdlePagesUsed    ID = "idle-pages-used"
	PagesStillHeld   ID = "pages-still-held"
	MemoryShare      ID = "memory-share"
	MemoryFloor      ID = "memory-floor"
	BackendMemory    ID = "backend-memory"
	MemoryOverlap    ID = "memory-overlap"
	StrictOvercommit ID = "strict-overcommit"
	CgroupLimit      ID = "cgroup-limit"
	NumaBinding      ID = "numa-binding"
	PoolShort        ID = "pool-short"
	Degraded         ID = "degraded"
	OnDemand         ID = "on-demand"
	NoRescue         ID = "no-rescue"
)

// About restarts.
const (
	StartWouldFail    ID = "start-would-fail"
	PendingSettings   ID = "pending-settings"
	NotAccepted       ID = "not-accepted"
	WouldBeLost       ID = "would-be-lost"
	ServiceLost       ID = "service-lost"
	WorkCut           ID = "work-cut"
	BackupRunning     ID = "backup-running"
	WorkRunning       ID = "work-running"
	WorkUnknown       ID = "work-unknown"
	ReplayPaused      ID = "replay-paused"
	StopWouldStall    ID = "stop-would-stall"
	StopStalled       ID = "stop-stalled"
	StandbyWouldFail  ID = "standby-would-fail"
	LastResort        ID = "last-resort"
	Standby           ID = "standby"
	StartedByHand     ID = "started-by-hand"
	ServerBusy        ID = "server-busy"
	ArchiveIncomplete ID = "archive-incomplete"
	ServerGone        ID = "server-gone"
	RestartOwed       ID = "restart-owed"
	RestartNeeded     ID = "restart-needed"
	RestartHeld       ID = "restart-held"
	FailoverPaused    ID = "failover-paused"
	LeftStopped       ID = "left-stopped"
)

// About clients.
const (
	ClientsNotHeld     ID = "clients-not-held"
	ConnectionsNotHeld ID = "connections-not-held"
	ClientsCut         ID = "clients-cut"
	DrainTimeout       ID = "drain-timeout"
	HoldAbandoned      ID = "hold-abandoned"
	ClientsPaused      ID = "clients-paused"
	CommandFailed      ID = "command-failed"
	NotRewarmed        ID = "not-rewarmed"
)

// About booting.
const (
	NotPersisted   ID = "not-persisted"
	SysctlConflict ID = "sysctl-conflict"
	FileUnusable   ID = "file-unusable"
	BootLoader     ID = "boot-loader"
	CmdlineRisk    ID = "cmdline-risk"
	RebootRequired ID = "reboot-required"
	RebootPossible ID = "reboot-possible"
	NoGuard        ID = "no-guard"
	NoStartHook    ID = "no-start-hook"
	InitramfsCopy  ID = "initramfs-copy"
	GuardOverride  ID = "guard-override"
	TunedReapplies ID = "tuned-reapplies"
	CmdlineFile    ID = "cmdline-file"
)

// About watching a host.
const (
	RecoveryWouldFail ID = "recovery-would-fail"
	BootWouldFail     ID = "boot-would-fail"
	WouldFallBack     ID = "would-fall-back"
	HookRefits        ID = "hook-refits"
	TurnedOff         ID = "huge-pages-off"
	RunInProgress     ID = "run-in-progress"
	StateRebuilt      ID = "state-rebuilt"
)

// About Patroni.
const (
	PatroniMember      ID = "patroni-member"
	PatroniUnreachable ID = "patroni-unreachable"
	PatroniPaused      ID = "patroni-paused"
	PatroniNoLeader    ID = "patroni-no-leader"
	PatroniNoCandidate ID = "patroni-no-candidate"
)

// Errors. A blocker's id is an error's too.
const (
	Usage        ID = "usage"
	NeedsRoot    ID = "needs-root"
	BadPolicy    ID = "policy-invalid"
	BadJournal   ID = "journal-unusable"
	NotFound     ID = "cluster-not-found"
	RunNotFound  ID = "run-not-found"
	PlanInvalid  ID = "plan-invalid"
	PlanStale    ID = "plan-stale"
	NotConfirmed ID = "not-confirmed"
	Locked       ID = "locked"
	Interrupted  ID = "interrupted"
	Drift        ID = "drift"
	Failed       ID = "failed"
	Panic        ID = "panic"

	BenchUnsupported ID = "bench-unsupported"
	BenchNoRoom      ID = "bench-no-room"
	BaselineInvalid  ID = "baseline-invalid"
	NotComparable    ID = "not-comparable"
	Regression       ID = "regression"

	StatusInvalid ID = "status-invalid"
)
