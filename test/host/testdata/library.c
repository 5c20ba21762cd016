/* Stands in for libraries that look at the data directory as they load, as Citus and pgsodium do. */
#include "postgres.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

PG_MODULE_MAGIC;

static void
request(void)
{
	/* With this file, it asks for more only where there are tables: no scratch directory can get that right. */
	bool		greedy = access("greedy", F_OK) == 0 && access("base/1/PG_VERSION", F_OK) == 0;

	RequestAddinShmemSpace((greedy ? 20 : 10) << 20);
}

void
_PG_init(void)
{
	if (opendir("base") == NULL)
		elog(FATAL, "could not open base: %m");
	(void) mkdir("base/jobs", 0700);
	if (system("./getkey") != 0)
		elog(FATAL, "the key script has failed");
	shmem_request_hook = request;
}
