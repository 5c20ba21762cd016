package cluster

import "slices"

// Changes is how the next start would differ from the running server, apart from huge pages.
type Changes struct {
	// Auth is about pg_hba.conf and pg_ident.conf, and Programs about the server's program and its libraries.
	Settings, Auth, Programs ChangeList
	// Compared is false where that was not asked for, and for a server that is stopped or closed to us.
	Compared bool `json:",omitempty"`
	// Examined says that those which only a restart activates have been looked for. Compared implies it.
	Examined bool `json:",omitempty"`
}

// All lists the changes of every kind.
func (c Changes) All() []Change {
	return slices.Concat(c.Settings.Found, c.Auth.Found, c.Programs.Found)
}

// ChangeList is the changes of one kind.
type ChangeList struct {
	Found []Change
	// Unchecked names what could not be compared.
	Unchecked []string
}

// Change is one thing that a restart would activate.
type Change struct {
	// Name is what --accept takes: a setting's name, pg_hba.conf, or the name of a program or a library.
	Name string
	// What describes it for people, and has no free-form value.
	What string
	// Harm says what it could do to clients, data or standbys. It is "" for a change that goes ahead unasked.
	Harm string
	// Unknown marks what may have changed and could not be compared. --when-busy proceed overrides its Harm.
	Unknown bool `json:",omitempty"`
	// Fix is a way out besides --accept, as a sentence, or "".
	Fix string `json:",omitempty"`
}
