package machine

import (
	"context"
	"fmt"
	"os/user"
	"strconv"
	"strings"

	"github.com/pghuge/pghuge/internal/command"
	"github.com/pghuge/pghuge/internal/parse"
	"github.com/pghuge/pghuge/internal/safefile"
)

// LookupUser finds an account by name or number.
func (h Host) LookupUser(ctx context.Context, who string) (safefile.User, error) {
	account, inPasswd, err := h.account(ctx, who)
	if err != nil {
		return safefile.User{}, err
	}
	var groups []string
	if inPasswd {
		groups, _ = account.GroupIds()
	} else {
		ids, _ := h.Run.Run(ctx, command.Spec{Args: []string{"id", "-G", "--", account.Username}})
		groups = strings.Fields(ids.Stdout)
	}
	ids := parse.Ints([]string{account.Uid, account.Gid})
	if len(ids) != 2 {
		return safefile.User{}, fmt.Errorf("the entry of user %q has no numeric ids", who)
	}
	return safefile.User{Name: account.Username, UID: ids[0], GID: ids[1], Groups: parse.Ints(groups)}, nil
}

func (h Host) account(ctx context.Context, who string) (account *user.User, inPasswd bool, err error) {
	lookup := user.Lookup
	if _, err := strconv.Atoi(who); err == nil {
		lookup = user.LookupId
	}
	if account, err := lookup(who); err == nil {
		return account, true, nil
	}
	// A static binary reads only /etc/passwd; getent also knows LDAP and the like.
	entry, _ := h.Run.Run(ctx, command.Spec{Args: []string{"getent", "passwd", "--", who}})
	fields := strings.Split(entry.Stdout, ":")
	if len(fields) < 7 {
		return nil, false, fmt.Errorf("there is no user %q", who)
	}
	return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, false, nil
}
