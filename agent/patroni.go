package agent

import (
	"github.com/spf13/cobra"

	"github.com/pghuge/pghuge/policies"
)

// leaderFlag is --patroni-leader.
type leaderFlag struct{ choice *policies.LeaderChoice }

func (f leaderFlag) String() string { return string(*f.choice) }
func (leaderFlag) Type() string     { return "string" }
func (f leaderFlag) Set(value string) (err error) {
	*f.choice, err = policies.ParseLeaderChoice(value)
	return err
}

func (s *session) leaderFlag(cmd *cobra.Command) {
	cmd.Flags().Var(leaderFlag{&s.options.Flags.PatroniLeader}, "patroni-leader", "`HOW` to restart a Patroni leader: wait (leave it owed), restart or switchover")
}

type reportMember struct {
	Scope  *string `json:"scope"`
	Member *string `json:"member"`
	Role   *string `json:"role"`
}

func newReportMember(c policies.ClusterPlan) *reportMember {
	if c.Patroni == nil {
		return nil
	}
	return &reportMember{orNull(c.Patroni.Config.Scope), orNull(c.Patroni.Config.Name), orNull(c.Role())}
}
