version: "2"
run:
  build-tags: [vm, platforms]
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
  settings:
    depguard:
      # Imports point down the layers of docs/architecture.md. Each of the first rules is one layer, from the top:
      # it lists the files that may import it. A package that no rule names is at the bottom.
      rules:
        commands:
          files:
            - "!$test"
            - "!${base-path}/test/**"
            - "!${base-path}/{cmd,tools,agent,internal/report}/**"
          deny:
            - {pkg: github.com/pghuge/pghuge/agent, desc: it is in a higher layer}
            - {pkg: github.com/pghuge/pghuge/internal/report, desc: it is in a higher layer}
        restart:
          files:
            - "!$test"
            - "!${base-path}/test/**"
            - "!${base-path}/{cmd,tools,agent,internal/report,internal/restart}/**"
          deny:
            - {pkg: github.com/pghuge/pghuge/internal/restart, desc: it is in a higher layer}
        observation:
          files:
            - "!$test"
            - "!${base-path}/test/**"
            - "!${base-path}/{cmd,tools,agent,internal/report,internal/restart,internal/observe,internal/history,internal/review}/**"
          deny:
            - {pkg: github.com/pghuge/pghuge/internal/observe, desc: it is in a higher layer}
            - {pkg: github.com/pghuge/pghuge/internal/history, desc: it is in a higher layer}
            - {pkg: github.com/pghuge/pghuge/internal/review, desc: it is in a higher layer}
        policies:
          files:
            - "!$test"
            - "!${base-path}/test/**"
            - "!${base-path}/{cmd,tools,agent,internal/report,internal/restart,internal/observe,internal/history,internal/review,policies}/**"
          deny:
            - {pkg: github.com/pghuge/pghuge/policies, desc: it is in a higher layer}
        actions:
          files:
            - "!$test"
            - "!${base-path}/test/**"
            - "!${base-path}/{cmd,tools,agent,internal/report,internal/restart,internal/observe,internal/history,internal/review,policies,actions}/**"
          deny:
            - {pkg: github.com/pghuge/pghuge/actions, desc: it is in a higher layer}
        outside-systems:
          files:
            - "!$test"
            - "!${base-path}/test/**"
            - "!${base-path}/{cmd,tools,agent,internal/report,internal/restart,internal/observe,internal/history,internal/review,policies,actions,internal/bench,internal/launcher,internal/failover,internal/hold}/**"
          deny:
            - {pkg: github.com/pghuge/pghuge/internal/launcher, desc: it is in a higher layer}
            - {pkg: github.com/pghuge/pghuge/internal/failover, desc: it is in a higher layer}
            - {pkg: github.com/pghuge/pghuge/internal/hold, desc: it is in a higher layer}
        postgres:
          files:
            - "!$test"
            - "!${base-path}/test/**"
            - "!${base-path}/{cmd,tools,agent,internal/report,internal/restart,internal/observe,internal/history,internal/review,policies,actions,internal/bench,internal/launcher,internal/failover,internal/hold,internal/postgres,internal/machine}/**"
          deny:
            - {pkg: github.com/pghuge/pghuge/internal/postgres, desc: it is in a higher layer}
            - {pkg: github.com/pghuge/pghuge/internal/machine, desc: it is in a higher layer}
        no-io:
          list-mode: lax
          files: ["${base-path}/{policies,internal/cluster,internal/postgres/estimate}/**", "!$test"]
          allow:
            - github.com/pghuge/pghuge/internal/postgres/estimate
          deny:
            - {pkg: os, desc: decisions and data do no I/O}
            - {pkg: net, desc: decisions and data do no I/O}
            - {pkg: syscall, desc: decisions and data do no I/O}
            - {pkg: golang.org/x/sys, desc: decisions and data do no I/O}
            - {pkg: github.com/pghuge/pghuge/internal/machine, desc: decisions and data do no I/O}
            - {pkg: github.com/pghuge/pghuge/internal/postgres, desc: decisions and data do no I/O}
        planner:
          list-mode: lax
          files: ["${base-path}/policies/**", "!$test"]
          allow:
            - github.com/pghuge/pghuge/internal/launcher/launchers
          deny:
            - {pkg: github.com/pghuge/pghuge/internal/command, desc: decisions do no I/O}
            - {pkg: github.com/pghuge/pghuge/internal/proc, desc: decisions do no I/O}
            - {pkg: github.com/pghuge/pghuge/internal/launcher, desc: the planner knows no launcher or failover manager by name}
            - {pkg: github.com/pghuge/pghuge/internal/failover, desc: the planner knows no launcher or failover manager by name}
        one-reader-of-processes:
          files: ["!$test", "!${base-path}/{test,internal/proc,internal/kernel}/**"]
          deny:
            - {pkg: github.com/prometheus/procfs, desc: use internal/proc}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
