# Written by pghuge, which overwrites any edit. `pghuge rollback --all` removes it.
# To do without it by hand, delete this file and run update-grub.
pghuge_arguments='@ARGUMENTS@'

# The kernel obeys the first count for a page size, so other pairs for the same
# sizes are left out. Ours go last, where recovery entries do not get them,
# unless a "--" comes first: what follows that is not for the kernel.
pghuge_edit() {
	part=$1 ours=$pghuge_arguments line1=${GRUB_CMDLINE_LINUX-} line2=${GRUB_CMDLINE_LINUX_DEFAULT-} LC_ALL=C awk '
	function bytes(word) {
		sub(/^[^=]*=/, "", word)
		match(word " ", /[^0-9]/)
		return substr(word, 1, RSTART - 1) * 1024 ^ index("KMGT", toupper(substr(word " ", RSTART, 1)))
	}
	BEGIN {
		for (n = split(ENVIRON["ours"], ours, " "); n > 0; n -= 2) mine[bytes(ours[n - 1])]
		owner = bytes("=@ARCH_DEFAULT@")
		all = " " ENVIRON["line1"] " " ENVIRON["line2"] " "
		sub(/[ \t]--[ \t].*/, "", all)
		if (match(all, /[ \t]default[-_]hugepagesz=/)) owner = bytes(substr(all, RSTART))
		for (part = 1; part <= 2; part++) {
			kept = ""
			rest = ENVIRON["line" part]
			while (!placed && match(rest, /^[ \t\n]*([^ \t\n"]|"[^"]*")+/)) {
				word = text = substr(rest, 1, RLENGTH)
				gsub(/[ \t\n"]/, "", word)
				if (word == "--") break
				rest = substr(rest, length(text) + 1)
				if (word ~ /^hugepagesz=/ || word ~ /^default[-_]hugepagesz=/ && !(bytes(word) in seen)) seen[owner = bytes(word)]
				if (word !~ /^hugepagesz?=/ || !(owner in mine)) kept = kept text
			}
			if (!placed && (word == "--" || part == 2)) {
				kept = kept (kept == "" ? "" : " ") ENVIRON["ours"] (rest ~ /^[^ ]/ ? " " : "")
				placed = 1
			}
			if (part == ENVIRON["part"]) print kept rest
		}
	}'
}
pghuge_common=$(pghuge_edit 1)
GRUB_CMDLINE_LINUX_DEFAULT=$(pghuge_edit 2)
GRUB_CMDLINE_LINUX=$pghuge_common
