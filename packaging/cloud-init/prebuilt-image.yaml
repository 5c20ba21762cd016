#cloud-config
# An image that has PostgreSQL, a cluster and pghuge already: the server's first start is on huge pages.

bootcmd:
  # This is before PostgreSQL starts, while memory is still whole. Once for each
  # instance, or the next boot would undo a rollback.
  - [cloud-init-per, instance, pghuge, pghuge, apply, --yes]

runcmd:
  # Proves it, and fails `cloud-init status` otherwise. Where the server did start first, this restarts it.
  - [pghuge, apply, --yes]
