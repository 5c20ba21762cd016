package pacemaker

import (
	"fmt"
	"testing"
)

func TestPacemakersResourcesAreFoundAtAnyDepth(t *testing.T) {
	const configuration = `<resources>
	<primitive id="a" class="systemd" type="postgresql@17-main"/>
	<clone id="c"><group id="g">
		<primitive id="b" class="ocf" provider="heartbeat" type="pgsqlms"><instance_attributes id="i">
			<nvpair id="1" name="pgdata" value="/etc/pg &amp; co"/><nvpair id="2" name="datadir" value="/srv/pg"/>
		</instance_attributes></primitive>
		<primitive id="ip" class="ocf" provider="heartbeat" type="IPaddr2"/>
	</group></clone>
	<template id="t" class="ocf" provider="heartbeat" type="pgsql"/>
	<primitive id="cut short" class="ocf`
	var got []string
	for _, r := range parseResources(configuration) {
		got = append(got, fmt.Sprintf("%t %q", r.isService(), r.directories()))
	}
	const want = `[true [] false ["/etc/pg & co" "/srv/pg"] false [] false ["/var/lib/pgsql/data"]]`
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
