---
namespace: pghuge
name: postgresql
version: 1.0.0
description: Move PostgreSQL onto Linux huge pages with pghuge
readme: README.md
authors:
  - pghuge maintainers <pghuge@example.org>
repository: ""
tags:
  - database
  - linux
