package postgres

import (
	"context"
	"fmt"
	"os/user"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/safefile"
)

// LookupUser finds an account by name or number.
func (h Host) LookupUser(ctx context.Context, who string) (safefile.User, error) {
	lookup := user.Lookup
	if _, err := strconv.Atoi(who); err == nil {
		lookup = user.LookupId
	}
	var groups []string
	account, err := lookup(who)
	if err == nil {
		groups, _ = account.GroupIds()
	} else {
		// A static binary reads only /etc/passwd; getent also knows LDAP and the like.
		entry, _ := h.Run.Run(ctx, command.Spec{Args: []string{"getent", "passwd", "--", who}})
		fields := strings.Split(entry.Stdout, ":")
		if len(fields) < 7 {
			return safefile.User{}, fmt.Errorf("there is no user %q", who)
		}
		account = &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3]}
		ids, _ := h.Run.Run(ctx, command.Spec{Args: []string{"id", "-G", "--", account.Username}})
		groups = strings.Fields(ids.Stdout)
	}
	ids := numbers([]string{account.Uid, account.Gid})
	if len(ids) != 2 {
		return safefile.User{}, fmt.Errorf("the entry of user %q has no numeric ids", who)
	}
	return safefile.User{Name: account.Username, UID: ids[0], GID: ids[1], Groups: numbers(groups)}, nil
}

func numbers(fields []string) []int {
	var list []int
	for _, field := range fields {
		if n, err := strconv.Atoi(field); err == nil {
			list = append(list, n)
		}
	}
	return list
}
