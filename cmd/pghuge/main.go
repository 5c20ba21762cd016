// Command pghuge moves PostgreSQL onto Linux huge pages and keeps it there.
package main

import (
	"os"

	"github.com/pghuge/pghuge/agent"
)

func main() { os.Exit(agent.Main(os.Args[1:])) }
