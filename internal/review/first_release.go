package review

import (
	"github.com/pghuge/pghuge/actions"
	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/kernel"
	"github.com/pghuge/pghuge/plan"
	"github.com/pghuge/pghuge/policies"
	"github.com/pghuge/pghuge/policies/config"
)

// A plan that release 2807f47 saved has only a digest of each step's JSON. So today's steps are compared with it
// in that release's form. They are run in today's.

// Limit takes from a policy what the reviewed plan could not show. The first release did nothing for clients.
func (r Review) Limit(policy config.Policy) config.Policy {
	if r.firstRelease {
		policy.Before = nil
		policy.After = nil
		policy.NoHold = true
		policy.NoConnectionHold = true
		policy.NoPrewarm = true
	}
	return policy
}

func firstReleaseFingerprints(steps []actions.Step) []plan.Fingerprint {
	var converted []actions.Step
	for _, step := range steps {
		if old, existed := firstReleaseStep(step); existed {
			converted = append(converted, old)
		}
	}
	var prints []plan.Fingerprint
	for _, f := range plan.Fingerprints(converted) {
		prints = append(prints, plan.Fingerprint{Summary: f.Summary, Digest: f.Digest})
	}
	return prints
}

func firstReleaseStep(step actions.Step) (old actions.Step, existed bool) {
	switch step := step.(type) {
	case *actions.Service:
		service := *step
		service.Instance = firstReleaseInstance(step.Instance)
		service.Clients = actions.Clients{}
		return &service, true
	case *actions.Setting:
		setting := *step
		setting.Instance = firstReleaseInstance(step.Instance)
		return &setting, true
	case *actions.MemberSetting:
		setting := *step
		setting.Instance = firstReleaseInstance(step.Instance)
		return &setting, true
	case *actions.File:
		file := *step
		if file.Path == policies.SysctlFile {
			file.After = policies.WithoutPageSize(file.After)
		}
		// The override in /run only keeps `sysctl --system` from growing a pool that is to wait for the next boot.
		isOverride := file.Path == policies.GuardFile && file.After != nil
		return &file, !isOverride
	}
	return step, true
}

func firstReleaseInstance(i cluster.Instance) cluster.Instance {
	i.Attributes = kernel.Attributes{}
	if i.Launcher != cluster.ByPgCtl && i.Launcher != cluster.ByPatroni {
		i.OOMScore = ""
	}
	return i
}
