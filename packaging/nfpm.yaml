# The deb and the rpm. scripts/package.sh sets the variables.
name: pghuge
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: database
priority: optional
maintainer: ${MAINTAINER}
description: |-
  Move PostgreSQL onto Linux huge pages and keep it there
  pghuge sizes the huge page pool for the PostgreSQL clusters of a host, moves
  them onto it, proves that it worked, keeps it true across restarts and reboots,
  and can undo all of it. Installing it changes no memory setting.

# The policy and the journal are in no package, so no upgrade or removal touches them.
contents:
  - src: ${TREE}/usr
    dst: /usr
    type: tree
    expand: true
  # Apart from the tree, or the rpm would own systemd's directory.
  - src: ${TREE}/80-pghuge.preset
    dst: /usr/lib/systemd/system-preset/80-pghuge.preset
    expand: true
  - src: ${TREE}/etc/postgresql-common/pg_upgradecluster.d/pghuge
    dst: /etc/postgresql-common/pg_upgradecluster.d/pghuge
    type: config
    packager: deb
    expand: true
  - dst: /etc/pghuge
    type: dir

overrides:
  deb:
    scripts:
      postinstall: packaging/deb/postinst.sh
      preremove: packaging/deb/prerm.sh
      postremove: packaging/deb/postrm.sh
  rpm:
    scripts:
      postinstall: packaging/rpm/post.sh
      preremove: packaging/rpm/preun.sh
      postremove: packaging/rpm/postun.sh

rpm:
  buildhost: localhost
