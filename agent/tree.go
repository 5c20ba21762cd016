package agent

import "github.com/spf13/cobra"

// Commands is the command tree, to write man pages and completions from. It is not for running.
func Commands() *cobra.Command { return (&session{report: newReport()}).commands() }
