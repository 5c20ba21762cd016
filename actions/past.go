package actions

import (
	"fmt"
	"slices"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/stored"
	"github.com/pghuge/pghuge/plan"
)

// Past is a step from the journal.
type Past struct {
	Step
	Done bool
}

// Decode reads steps back from the journal.
func Decode(records []plan.Record) ([]Past, error) {
	var past []Past
	for _, record := range records {
		var step Step
		switch record.Kind {
		case kindPool:
			step = &Pool{}
		case kindOnDemand:
			step = &OnDemand{}
		case kindFile:
			step = &File{}
		case kindSetting:
			step = &Setting{}
		case kindMember:
			step = &MemberSetting{}
		case kindSchedule:
			step = &Schedule{}
		case kindBootArgs:
			step = &BootArgs{}
		case string(Stop), string(Start), string(Restart):
			step = &Service{}
		default:
			return nil, fmt.Errorf("the journal has a step of kind %q, from a newer pghuge: upgrade pghuge", record.Kind)
		}
		if err := stored.Unmarshal(record.Data, step); err != nil {
			return nil, fmt.Errorf("the journal's record of %q is damaged: %w", record.Summary, err)
		}
		past = append(past, Past{step, record.Status == plan.Done})
	}
	return past, nil
}

// Instances lists the clusters that steps have edited, stopped or started.
func Instances(steps []Past) (instances []cluster.Instance) {
	for _, past := range steps {
		switch step := past.Step.(type) {
		case *Setting:
			instances = append(instances, step.Instance)
		case *MemberSetting:
			instances = append(instances, step.Instance)
		case *Service:
			instances = append(instances, step.Instance)
		}
	}
	return instances
}

// Tidy removes the temporary files of steps that were cut short.
func (env *Env) Tidy(steps []Past) {
	for _, past := range steps {
		switch step := past.Step.(type) {
		case *File:
			env.Root.Tidy(step.Path)
		case *MemberSetting:
			step.Files(env).Tidy(step.Path)
		case *Setting:
			env.Root.As(&step.Instance.Owner).Tidy(step.Path)
		}
	}
}

// Touch reports whether the cluster in dataDir is one of those.
func Touch(steps []Past, dataDir string) bool {
	return slices.ContainsFunc(Instances(steps), func(i cluster.Instance) bool { return i.DataDir == dataDir })
}
