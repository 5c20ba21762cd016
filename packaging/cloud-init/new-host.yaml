#cloud-config
# A new database host on Debian or Ubuntu: installs PostgreSQL and pghuge, and ends on huge pages.
#
# pghuge has no public repository. Put the deb from `make package` in one of your own,
# and name that here unless the image knows it already:
#
# apt:
#   sources:
#     pghuge:
#       source: deb [signed-by=$KEY_FILE] YOUR-REPOSITORY stable main
#       key: YOUR-PUBLIC-KEY

package_update: true
packages:
  - postgresql
  - pghuge

runcmd:
  # Yours to choose. It comes first, so that one restart serves both changes.
  - [runuser, -u, postgres, --, psql, -c, "ALTER SYSTEM SET shared_buffers = '512MB'"]
  - [pghuge, apply, --yes]
