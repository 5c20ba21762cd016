---
namespace: pghuge
name: postgresql
version: 1.0.0
description: Move PostgreSQL onto Linux huge pages with pghuge
readme: README.md
authors:
  - the pghuge project
repository: ""
tags:
  - database
  - linux
